//! One question to several clusters, whose answers are kept apart.

use nhiguard_runtime::chain;
use serde_json::{Value, json};

use super::Origin;
use crate::output;

/// Each answer with its context's name. With one cluster, there are no names.
pub struct Answers<T> {
    pub each: Vec<(Option<String>, T)>,
    /// The contexts that did not answer, with why.
    pub failures: Vec<String>,
}

impl Origin {
    /// It fails only if no cluster answers, so that one that is down does not hide the others.
    pub async fn ask_each<T, F>(&self, ask: impl Fn(Origin) -> F) -> anyhow::Result<Answers<T>>
    where
        F: Future<Output = anyhow::Result<T>>,
    {
        let (names, origins): (Vec<_>, Vec<_>) = self.split()?.into_iter().unzip();
        let mut answers = Answers { each: Vec::new(), failures: Vec::new() };
        for (name, answer) in names.into_iter().zip(futures::future::join_all(origins.into_iter().map(ask)).await) {
            match (name, answer) {
                (name, Ok(answer)) => answers.each.push((name, answer)),
                (Some(name), Err(error)) => answers.failures.push(format!("{name}: {}", chain(error.as_ref()))),
                (None, Err(error)) => return Err(error),
            }
        }
        anyhow::ensure!(!answers.each.is_empty(), "no cluster answered. {}", answers.failures.join(". "));
        Ok(answers)
    }
}

impl<T> Answers<T> {
    /// Columns with the rows of each answer, after one for the cluster if there are several.
    pub fn columns<const N: usize>(&self, header: [&str; N], rows: impl Fn(&T) -> Vec<[String; N]>) -> String {
        let is_named = self.each.iter().any(|(name, _)| name.is_some());
        let header: Vec<_> = is_named.then_some("CLUSTER").into_iter().chain(header).collect();
        let named = self.each.iter().flat_map(|(name, answer)| {
            rows(answer).into_iter().map(|row| name.clone().into_iter().chain(row).collect())
        });
        output::aligned(&header, named)
    }

    /// The objects of each answer, with the field `cluster` if there are several.
    pub fn objects(&self, objects: impl Fn(&T) -> Vec<Value>) -> Vec<Value> {
        let named = |(name, answer): &(Option<String>, T)| {
            let mut objects = objects(answer);
            name.iter().for_each(|name| objects.iter_mut().for_each(|object| object["cluster"] = json!(name)));
            objects
        };
        self.each.iter().flat_map(named).collect()
    }

    pub fn sum(&self, count: impl Fn(&T) -> usize) -> usize {
        self.each.iter().map(|(_, answer)| count(answer)).sum()
    }

    /// An error if some cluster is missing from what was printed.
    pub fn finish(&self) -> anyhow::Result<()> {
        anyhow::ensure!(self.failures.is_empty(), "this leaves out {}", self.failures.join("; and "));
        Ok(())
    }
}
