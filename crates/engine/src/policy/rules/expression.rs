//! A user's condition in CEL.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use cel::common::ast::{EntryExpr, Expr, IdedEntryExpr};
use cel::extractors::This;
use cel::{Context, ExecutionError, IdedExpr, Program, Value};
use regex::Regex;
use serde::{Deserialize, Deserializer, de};

use crate::vocabulary::event::Event;

/// CEL has no loops but its list macros, so bounding the text and those bounds the cost.
const MAX_LENGTH: usize = 2048;
const MAX_MACROS: usize = 2;
/// Patterns may come from the event, so there is no end to them.
const KEPT_PATTERNS: usize = 256;

#[derive(Clone)]
pub(super) struct Expression(Arc<Program>);

impl Expression {
    fn compile(text: &str) -> Result<Self, String> {
        let too_much =
            || format!("a CEL condition may have at most {MAX_LENGTH} characters and {MAX_MACROS} list macros");
        if text.len() > MAX_LENGTH {
            return Err(too_much());
        }
        let program = Program::compile(text).map_err(|error| format!("invalid CEL: {error}"))?;
        if loops(program.expression()) > MAX_MACROS {
            return Err(too_much());
        }
        let (known, references) = (variables(&Event::default()), program.references());
        if let Some(unknown) = references.variables().into_iter().find(|name| !known.contains_key(name)) {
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

    fn evaluate(&self, event: &Event<'_>) -> Result<Value, ExecutionError> {
        thread_local!(static FUNCTIONS: Context<'static, 'static> = functions());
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

/// Counted in the parsed form, where every macro has become a loop, however it was spelled.
fn loops(node: &IdedExpr) -> usize {
    let in_entry = |entry: &IdedEntryExpr| match &entry.expr {
        EntryExpr::StructField(field) => loops(&field.value),
        EntryExpr::MapEntry(entry) => loops(&entry.key) + loops(&entry.value),
    };
    match &node.expr {
        Expr::Comprehension(it) => 1 + loops(&it.iter_range) + loops(&it.loop_step),
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).map(loops).sum(),
        Expr::List(list) => list.elements.iter().map(loops).sum(),
        Expr::Select(select) => loops(&select.operand),
        Expr::Map(map) => map.entries.iter().map(in_entry).sum(),
        Expr::Struct(fields) => fields.entries.iter().map(in_entry).sum(),
        Expr::Unspecified | Expr::Ident(_) | Expr::Literal(_) => 0,
    }
}

fn functions() -> Context<'static, 'static> {
    let mut functions = Context::default();
    // It conflicts only with the library's own, which compiles its pattern on every call and is left out.
    _ = functions.add_function("matches", matches);
    functions
}

fn matches(This(text): This<Arc<String>>, pattern: Arc<String>) -> Result<bool, ExecutionError> {
    thread_local!(static COMPILED: RefCell<HashMap<Arc<String>, Result<Regex, regex::Error>>> = RefCell::default());
    COMPILED.with_borrow_mut(|compiled| {
        if compiled.len() > KEPT_PATTERNS {
            compiled.clear();
        }
        let regex = compiled.entry(pattern).or_insert_with_key(|pattern| Regex::new(pattern)).as_ref();
        regex.map(|regex| regex.is_match(&text)).map_err(|error| ExecutionError::function_error("matches", error))
    })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn macros_are_counted_however_they_are_spelled() {
        for second in ["existsOne(b,", "exists // why not\n(b,", "all (b,"] {
            let two = format!("images.all(a, images.{second} a == b))");
            assert!(Expression::compile(&two).is_ok(), "{two}");
            let three = Expression::compile(&format!("{{1: images.{second} {two})}}[1]"));
            assert!(three.is_err_and(|why| why.contains("list macros")), "{second}");
        }
    }

    #[test]
    fn a_pattern_matches_and_a_bad_one_is_refused() {
        let expression = Expression::compile(r#"name.matches("^\\w{3,30}-prod$")"#).unwrap();
        assert!(expression.holds(&Event { name: "cart-prod", ..Event::default() }));
        assert!(!expression.holds(&Event { name: "c-prod", ..Event::default() }));
        assert!(Expression::compile("name.matches('(')").is_err_and(|why| why.contains("unclosed group")));
    }
}
