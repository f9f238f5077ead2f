//! `blast-radius`, `privileges`, `rbac` and `exposure`.

use std::path::PathBuf;

use anyhow::Context;
use nhiguard_engine::text::{count, list, printable, span};
use nhiguard_engine::{Time, names};
use nhiguard_investigate::blast::{Contact, Radius};
use nhiguard_investigate::{exposure, least, privileges};

use super::{About, Source, known, username};
use crate::output::{self, columns};

/// How many lines of each long list a table shows. JSON has them all.
#[derive(clap::Args)]
struct Top {
    /// How many to show in a table
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,
}

#[derive(clap::Args)]
pub struct BlastArgs {
    /// Print the graph for Graphviz
    #[arg(long, conflicts_with = "output")]
    dot: bool,
    #[command(flatten)]
    top: Top,
    #[command(flatten)]
    about: About,
}

#[derive(clap::Args)]
pub struct PrivilegesArgs {
    #[command(flatten)]
    top: Top,
    #[command(flatten)]
    source: Source,
}

#[derive(clap::Args)]
pub struct RbacArgs {
    /// Count what it did before this time. The default is its first deviation, if it has a finding
    #[arg(long, value_name = "TIME")]
    until: Option<jiff::Timestamp>,
    #[command(flatten)]
    about: About,
}

#[derive(clap::Args)]
pub struct ExposureArgs {
    /// A STIX 2.1 bundle, or a list of addresses, ranges, agent:PATTERN and image:PATTERN
    #[arg(long, value_name = "FILE")]
    indicators: Vec<PathBuf>,
    /// An account known to be compromised, beside those marked confirmed
    #[arg(long, value_name = "ACCOUNT", value_parser = username)]
    victim: Vec<String>,
    #[command(flatten)]
    top: Top,
    #[command(flatten)]
    source: Source,
}

impl Top {
    fn section(&self, title: &str, total: usize, lines: impl Iterator<Item = String>) -> String {
        let more = total.checked_sub(self.top).filter(|&more| more > 0).map(|more| format!("and {more} more"));
        let body: String =
            lines.take(self.top).chain(more).map(|line| format!("  {}\n", printable(&line, usize::MAX))).collect();
        if total == 0 { format!("{title}: none\n") } else { format!("{title} ({total}):\n{body}") }
    }
}

pub async fn blast_radius(BlastArgs { dot, top, about }: &BlastArgs) -> anyhow::Result<()> {
    let (snapshot, cluster) = about.source.with_rbac(None).await?;
    let radius = Radius::of(&snapshot, &cluster, about.account(&snapshot)?.0, usize::MAX);
    if *dot {
        return Ok(output::print(&radius.dot())?);
    }
    output::show(about.source.output, &radius, || {
        let mut sections = Vec::new();
        for (touched, title) in [(true, "touched by suspect calls"), (false, "within reach")] {
            let hops: Vec<_> = radius
                .identities
                .iter()
                .enumerate()
                .skip(1)
                .filter(|(_, hop)| (hop.contact == Contact::Touched) == touched)
                .collect();
            let paths = hops.iter().map(|(index, hop)| {
                radius.path(*index) + &hop.via.as_ref().map(|via| format!(", through {via}")).unwrap_or_default()
            });
            // What was touched is never cut short.
            let top = if touched { &Top { top: usize::MAX } } else { top };
            if !touched && cluster.rbac.is_empty() {
                sections.push("Within reach: unknown, since there are no RBAC objects\n".to_owned());
                if hops.is_empty() {
                    continue;
                }
            }
            sections.push(top.section(&format!("Identities {title}"), hops.len(), paths));
            let data: Vec<_> =
                radius.data.iter().filter(|data| (data.contact == Contact::Touched) == touched).collect();
            let lines = data.iter().map(|data| {
                format!("{} {}, as {}", data.verb, data.label(), names::short(&radius.identities[data.by].account))
            });
            sections.push(top.section(&format!("Data {title}"), data.len(), lines));
        }
        sections.push(top.section("Owners", radius.direct_owners.len(), radius.direct_owners.iter().cloned()));
        sections.push(top.section(
            "Owners indirectly exposed",
            radius.indirect_owners.len(),
            radius.indirect_owners.iter().cloned(),
        ));
        sections.extend(snapshot.gaps.iter().map(|gap| format!("Unknown: {gap}\n")));
        sections.join("\n").trim_end().to_owned()
    })
}

pub async fn privileges(PrivilegesArgs { top, source }: &PrivilegesArgs) -> anyhow::Result<()> {
    let (snapshot, cluster) = source.with_rbac(None).await?;
    let ranks = privileges::rank(&snapshot, &cluster);
    output::show(source.output, &ranks, || {
        let rows = ranks.iter().filter(|rank| !rank.declared_privileged).take(top.top).map(|rank| {
            let flag = if rank.above_its_standing { "far above its standing" } else { "" };
            [
                rank.rank.to_string(),
                names::short(&rank.account),
                format!("{:.1}", rank.score),
                flag.to_owned(),
                rank.chiefly_through.clone().unwrap_or_default(),
            ]
        });
        let shared: Vec<_> = ranks
            .iter()
            .filter(|rank| !rank.shared.is_empty())
            .map(|rank| format!("{}: {}", names::short(&rank.account), rank.shared.join("; ")))
            .collect();
        let declared = count(ranks.iter().filter(|rank| rank.declared_privileged).count() as u64, "account");
        let shared = top.section("Credentials that are shared", shared.len(), shared.iter().cloned());
        format!(
            "{}Left out: {declared} declared privileged.\n\n{}",
            columns(["RANK", "ACCOUNT", "SCORE", "FLAG", "CHIEFLY THROUGH"], rows),
            shared.trim_end()
        )
    })
}

pub async fn rbac(RbacArgs { until, about }: &RbacArgs) -> anyhow::Result<()> {
    let (snapshot, cluster) = about.source.with_rbac(Some(&about.subject)).await?;
    let (user, account) = about.account(&snapshot)?;
    let (namespace, name) = names::service_account(user).context("Roles are suggested only for service accounts")?;
    let until = until.map(Time::from).or_else(|| snapshot.first_deviation(user));
    let suggestion = least::suggest(namespace, name, account, &cluster, until);
    let (first, last) =
        suggestion.observed.context("the log has no request by this account, so there is nothing to go by")?;
    let documents = suggestion.objects.iter().map(serde_saphyr::to_string).collect::<Result<Vec<_>, _>>()?;
    output::show(about.source.output, &suggestion, || {
        let mut notes = vec![format!(
            "What {namespace}/{name} did in {}, from {first} to {last}. Anything rarer is not covered.",
            span(last - first)
        )];
        notes.extend(
            suggestion
                .truncated
                .then(|| "It did more kinds of thing than are recorded, so this is too narrow.".to_owned()),
        );
        for (title, lines) in [
            ("The log does not show these. Review them:", &suggestion.unknown),
            ("Left out, since it first did these later or a suspect caller did. Review them:", &suggestion.later),
            ("Granted, and not used in that time:", &suggestion.unused),
        ] {
            notes.extend(
                [title.to_owned()]
                    .into_iter()
                    .chain(lines.iter().map(|line| format!("  {line}")))
                    .filter(|_| !lines.is_empty()),
            );
        }
        let comments: String = notes.iter().map(|note| format!("# {}\n", printable(note, 400))).collect();
        (comments + &documents.iter().map(|document| format!("---\n{document}")).collect::<String>())
            .trim_end()
            .to_owned()
    })
}

pub async fn exposure(args: &ExposureArgs) -> anyhow::Result<()> {
    let mut indicators = args.source.inputs.config()?.policy.indicators;
    crate::config::add_indicators(&mut indicators, &args.indicators)?;
    let (snapshot, cluster) = args.source.all().await?;
    args.victim.iter().try_for_each(|user| known(&snapshot, user))?;
    let exposure = exposure::assess(&snapshot, &cluster, &indicators, &args.victim);
    output::show(args.source.output, &exposure, || {
        let victims: Vec<_> = exposure.victims.iter().take(5).map(|user| printable(&names::short(user), 200)).collect();
        let basis = match (victims.is_empty(), exposure.victims_are_presumed) {
            (true, _) => "No victim is known.".to_owned(),
            (_, true) => format!(
                "No victim is marked confirmed, so those under BLOCK stand in: {}.",
                list(&victims, exposure.victims.len())
            ),
            (_, false) => format!("Victims: {}.", list(&victims, exposure.victims.len())),
        };
        let ranking = exposure.ranking.iter().map(|next| {
            format!(
                "{:5.1}  {}: {}",
                next.score,
                names::short(&next.account),
                next.reasons[..next.reasons.len().min(3)].join("; ")
            )
        });
        let ranking = args.top.section("Likely next", exposure.ranking.len(), ranking);
        format!(
            "{basis} The accounts fall into {}.\n\n{}",
            count(exposure.peer_groups.len() as u64, "peer group"),
            ranking.trim_end()
        )
    })
}
