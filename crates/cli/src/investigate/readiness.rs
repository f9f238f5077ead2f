//! `readiness`.

use std::collections::BTreeMap;

use nhiguard_engine::names;
use nhiguard_engine::spec::Response;
use nhiguard_engine::text::{count, list, span};
use nhiguard_investigate::readiness::{self, Row, State};
use nhiguard_investigate::{Cluster, Snapshot};
use serde_json::{Value, json};

use super::clusters::Answers;
use super::source::Origin;
use crate::output;
use crate::setup::probe::{self, Webhooks};

#[derive(clap::Args)]
pub struct Args {
    /// Only the accounts of this namespace
    #[arg(short, long)]
    namespace: Option<String>,
    /// How to print. yaml gives the recommended NHIProfiles, to commit
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    /// With -o yaml, give `defaults` for the configuration in place of NHIProfiles
    #[arg(long)]
    defaults: bool,
    #[command(flatten)]
    origin: Origin,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Table,
    Json,
    Yaml,
}

struct Answer {
    snapshot: Snapshot,
    cluster: Cluster,
    namespace: Option<String>,
    webhooks: Webhooks,
}

impl Answer {
    async fn of(origin: Origin, namespace: Option<String>) -> anyhow::Result<Self> {
        let (snapshot, cluster) = origin.with_workloads(namespace.as_deref()).await?;
        let untold = || Err("logs do not tell".to_owned());
        let webhooks = match origin.client().await? {
            Some(client) => probe::webhooks(&client).await,
            None => Webhooks { admission: untold(), authorization: untold() },
        };
        Ok(Self { snapshot, cluster, namespace, webhooks })
    }

    fn rows(&self) -> Vec<Row<'_>> {
        readiness::rows(&self.snapshot, &self.cluster, self.namespace.as_deref())
    }
}

pub async fn run(args: &Args) -> anyhow::Result<()> {
    let answers = args.origin.ask_each(|origin| Answer::of(origin, args.namespace.clone())).await?;
    match (args.output, &answers.each[..]) {
        (Format::Table, _) => output::print(&table(&answers))?,
        (Format::Json, each) => {
            let mut webhooks = answers.objects(|Answer { webhooks: it, .. }| {
                vec![json!({"admission": it.admission.as_ref().ok(), "authorization": it.authorization.as_ref().ok()})]
            });
            let webhooks = if each[0].0.is_none() { webhooks.remove(0) } else { webhooks.into() };
            let accounts = answers.objects(|answer| answer.rows().iter().map(|row| json!(row)).collect());
            output::print_json(&json!({"webhooks": webhooks, "accounts": accounts}))?
        }
        (Format::Yaml, [(None, answer)]) => {
            let documents = if args.defaults { vec![defaults(&answer.rows())] } else { profiles(&answer.rows()) };
            let texts = documents.iter().map(serde_saphyr::to_string).collect::<Result<Vec<_>, _>>()?;
            output::print(texts.join("---\n").trim_end())?
        }
        (Format::Yaml, _) => anyhow::bail!("-o yaml is applied to one cluster: give --context once"),
    }
    answers.finish()
}

/// The namespace, name and spec of each account for which more than the default is advised.
fn advised<'a>(rows: &'a [Row<'_>]) -> impl Iterator<Item = (&'a str, &'a str, (Response, bool))> {
    rows.iter().filter(|row| row.recommended.response > Response::Annotate).filter_map(|row| {
        let (namespace, name) = names::parse_account(row.account)?;
        Some((namespace, name, (row.recommended.response, row.recommended.guard)))
    })
}

fn profiles(rows: &[Row<'_>]) -> Vec<Value> {
    let profile = |(namespace, name, (response, guard))| {
        let (metadata, spec) =
            (json!({"namespace": namespace, "name": name}), json!({"response": response, "guard": guard}));
        json!({"apiVersion": "nhiguard.io/v1alpha1", "kind": "NHIProfile", "metadata": metadata, "spec": spec})
    };
    advised(rows).map(profile).collect()
}

fn defaults(rows: &[Row<'_>]) -> Value {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    advised(rows).for_each(|(namespace, name, spec)| groups.entry((namespace, spec)).or_default().push(name));
    let entry = |((namespace, (response, guard)), names)| json!({"match": {"namespaces": [namespace], "names": names}, "spec": {"response": response, "guard": guard}});
    json!({"defaults": groups.into_iter().map(entry).collect::<Vec<_>>()})
}

fn table(answers: &Answers<Answer>) -> String {
    let setting = |response: Response, guard: bool| format!("{response:?}{}", if guard { " + guard" } else { "" });
    let line = |row: &Row<'_>| {
        let advice = &row.recommended;
        let why = match advice.state {
            State::Learning => format!("ready in {}", span(row.readiness.learning_left)),
            State::Ready => "ready".to_owned(),
            _ => advice.reason.clone(),
        };
        let (now, advised) = (setting(row.response, row.guard), setting(advice.response, advice.guard));
        [
            names::short(row.account),
            span(row.readiness.observed),
            row.would_have(),
            advice.revoke.to_owned(),
            now,
            advised,
            why,
        ]
    };
    let header = ["ACCOUNT", "OBSERVED", "WOULD HAVE", "REVOKE", "NOW", "ADVISED", "WHY"];
    let notes = answers.each.iter().map(|(name, answer)| {
        name.as_ref().map(|name| format!("{name}:\n")).unwrap_or_default() + &notes(&answer.rows(), &answer.webhooks)
    });
    answers.columns(header, |answer| answer.rows().iter().map(line).collect()) + &notes.collect::<Vec<_>>().join("\n\n")
}

fn notes(rows: &[Row<'_>], webhooks: &Webhooks) -> String {
    let mut text = String::new();
    for (name, covers, answer) in [
        ("admission", "writes, exec and minting", &webhooks.admission),
        ("authorization", "reads", &webhooks.authorization),
    ] {
        text += &match answer {
            Ok(true) => format!("The {name} webhook covers {covers}.\n"),
            Ok(false) => {
                format!("The {name} webhook is not called, so {covers} cannot be refused: see `nhiguard doctor`.\n")
            }
            Err(why) => format!("Whether the {name} webhook covers {covers} is unknown: {why}.\n"),
        };
    }
    let idle: Vec<_> =
        rows.iter().filter(|row| row.needs_no_token).map(|row| output::argument(&names::short(row.account))).collect();
    if !idle.is_empty() {
        text += &format!(
            "The pods of {} have never used their tokens: set automountServiceAccountToken: false.\n",
            list(&idle, 0)
        );
    }
    let ready = rows.iter().filter(|row| row.recommended.state == State::Ready).count();
    text + &format!("{ready} of {} ready. `-o yaml` prints what is advised.", count(rows.len() as u64, "account"))
}
