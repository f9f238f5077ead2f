//! A user's condition in CEL.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use cel::{Context, Program, Value};
use serde::{Deserialize, Deserializer, de};

use crate::vocabulary::event::Event;

/// CEL has no loops but its list macros, so bounding the text and those bounds the cost.
const MAX_LENGTH: usize = 2048;
const MAX_MACROS: usize = 2;
const MACROS: [&str; 5] = [".all(", ".exists(", ".exists_one(", ".map(", ".filter("];

#[derive(Clone)]
pub(super) struct Expression(Arc<Program>);

impl Expression {
    fn compile(text: &str) -> Result<Self, String> {
        let compact: String = text.split_whitespace().collect();
        if text.len() > MAX_LENGTH
            || MACROS.iter().map(|name| compact.matches(name).count()).sum::<usize>() > MAX_MACROS
        {
            return Err(format!(
                "a CEL condition may have at most {MAX_LENGTH} characters and {MAX_MACROS} list macros"
            ));
        }
        let program = Program::compile(text).map_err(|error| format!("invalid CEL: {error}"))?;
        let known = variables(&Event::default());
        let references = program.references();
        // A macro's own variable is listed too, and follows its opening bracket.
        let is_bound =
            |name: &str| name.starts_with('@') || MACROS.iter().any(|m| compact.contains(&format!("{m}{name},")));
        if let Some(unknown) =
            references.variables().into_iter().find(|&name| !known.contains_key(name) && !is_bound(name))
        {
            let mut names: Vec<_> = known.into_keys().collect();
            names.sort_unstable();
            let column = text.find(unknown).unwrap_or(0) + 1;
            return Err(format!(
                "invalid CEL: no variable `{unknown}` at column {column}; there are {}",
                names.join(", ")
            ));
        }
        let expression = Self(Arc::new(program));
        match expression.evaluate(&Event::default()) {
            Ok(Value::Bool(_)) => Ok(expression),
            Ok(other) => Err(format!("a CEL condition must give a bool, not {}", other.type_of())),
            Err(error) => Err(format!("invalid CEL: {error}")),
        }
    }

    fn evaluate(&self, event: &Event<'_>) -> Result<Value, cel::ExecutionError> {
        thread_local!(static FUNCTIONS: Context<'static, 'static> = Context::default());
        FUNCTIONS.with(|functions| {
            let mut scope = functions.new_inner_scope();
            for (name, value) in variables(event) {
                scope.add_variable_from_value(name, value);
            }
            self.0.execute(&scope)
        })
    }

    pub fn holds(&self, event: &Event<'_>) -> bool {
        matches!(self.evaluate(event), Ok(Value::Bool(true)))
    }
}

fn variables(event: &Event<'_>) -> HashMap<&'static str, Value> {
    let texts = [
        ("user", event.user),
        ("agent", event.agent),
        ("verb", event.verb),
        ("group", event.group),
        ("resource", event.resource),
        ("subresource", event.subresource),
        // `namespace` is a reserved word in CEL.
        ("ns", event.namespace),
        ("name", event.name),
        ("uri", event.uri),
        ("pod", event.pod_name),
        ("node", event.node),
        ("impersonated", event.impersonated),
    ];
    let others = [
        ("address", event.address.map(|address| address.to_string()).unwrap_or_default().into()),
        ("code", i64::from(event.code).into()),
        ("images", event.images.split_whitespace().map(Value::from).collect::<Vec<_>>().into()),
    ];
    texts.into_iter().map(|(name, text)| (name, text.into())).chain(others).collect()
}

impl<'de> Deserialize<'de> for Expression {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::compile(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Expression")
    }
}
