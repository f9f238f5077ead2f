// What the page is told. `../data.rs` writes it.

/**
 * @typedef {"ALLOW" | "ALERT" | "BLOCK"} Decision
 * @typedef {{task: string, what: string, command: string | null}} Chore
 * @typedef {{time: string, kind: string, what: string, auditID?: string}} Moment
 * @typedef {{id: string, state: "open" | "contained" | "closed", decision: Decision, title: string, opened: string,
 *   accounts: string[], findings: string[], headline: string, outcome: string, facts: [string, string][],
 *   reasons: string[], chores: Chore[], unknown: string[], timeline: Moment[],
 *   next: {command: string, why: string}[]}} Incident
 * @typedef {{start: number, width: number, points: [number, number, number][]}} Series
 * @typedef {{name: string, decision: Decision, from: number, how: string, path: string}} Hop
 * @typedef {{accounts: Hop[], data: {by: number, what: string}[]}} Part
 * @typedef {{touched: Part, possible: Part, isWhole: boolean, owners: string[]}} Reach
 * @typedef {{name: string, user: string, isSafe: boolean, team: string, decision: Decision, trust: number,
 *   phase: string, events: number, reason: string | null, action: string | null, response: string,
 *   advice: string | null, pods: string[], addresses: string[], usual: string[],
 *   shares: Record<string, number> | null, series: Series, reach: Reach}} Account
 * @typedef {{id: string, incident: string | null, time: string, decision: Decision, title: string,
 *   accounts: string[], pod: string | null, address: string | null}} Finding
 * @typedef {{name: string, context: string | null, now: string, live: boolean, hasRbac: boolean, gaps: string[],
 *   incidents: Incident[], accounts: Account[], findings: Finding[]}} Cluster
 */

/** @type {{clusters: Cluster[], failures: string[]}} */
export const { clusters, failures } = JSON.parse(document.getElementById("data")?.textContent ?? "");

/** The items of every cluster, each with its own.
 * @template T
 * @param {(cluster: Cluster) => T[]} items */
export const everywhere = (items) =>
  clusters.flatMap((cluster) => items(cluster).map((item) => /** @type {[T, Cluster]} */ ([item, cluster])));

/** A command of ours or of kubectl's, aimed at this cluster.
 * @type {(command: string, cluster: Cluster) => string} */
export function aimed(command, { context }) {
  const flag = `--context '${context?.replaceAll("'", "'\\''")}'`;
  return context === null ? command : command.replace(/(^|\| )(kubectl|nhiguard \S+) /g, (start) => `${start}${flag} `);
}
