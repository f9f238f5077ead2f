//! The page: one file with its data, style and script inside, which asks nothing of the network.

mod data;

use serde_json::json;

use crate::{Cluster, Snapshot};

/// Each uses only those before it.
const SCRIPTS: [&str; 9] = [
    include_str!("js/data.js"),
    include_str!("js/dom.js"),
    include_str!("js/place.js"),
    include_str!("js/chart.js"),
    include_str!("js/reach.js"),
    include_str!("js/lists.js"),
    include_str!("js/incident.js"),
    include_str!("js/account.js"),
    include_str!("js/main.js"),
];

pub fn render(snapshot: &Snapshot, cluster: &Cluster) -> String {
    render_all(&[(None, snapshot, cluster)], &[])
}

/// Each cluster comes with its context's name if there are several. `failures` tell of those that did not answer.
pub fn render_all(clusters: &[(Option<&str>, &Snapshot, &Cluster)], failures: &[String]) -> String {
    let clusters: Vec<_> =
        clusters.iter().map(|&(context, snapshot, cluster)| data::of(context, snapshot, cluster)).collect();
    // With no `<` in it, no text from a log can end the element that holds it.
    let data = json!({"clusters": clusters, "failures": failures}).to_string().replace('<', "\\u003c");
    // The modules become one, in which what they import from each other is already in scope.
    let lines = SCRIPTS.iter().flat_map(|script| script.lines()).filter(|line| !line.starts_with("import "));
    let script = lines.collect::<Vec<_>>().join("\n");
    format!(include_str!("page.html"), style = include_str!("page.css"), data = data, script = script)
}
