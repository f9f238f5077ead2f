// The lists of incidents, accounts and findings, each narrowed by the search and the filter.

import { clusters, everywhere } from "./data.js";
import { badge, card, count, folded, MARKS, make, quiet, when } from "./dom.js";
import { link, place } from "./place.js";

/** @import {Account, Cluster, Decision, Finding, Incident} from "./data.js" */
/** @import {Child} from "./dom.js" */

const LISTED = 100;

/** @type {(decision: Decision, words: (string | null)[], cluster: Cluster) => boolean} */
function isShown(decision, words, cluster) {
  const [wanted, text] = [place().get("decision"), place().get("q")?.trim().toLowerCase() ?? ""];
  const matches = (/** @type {string | null} */ word) => word?.toLowerCase().includes(text);
  return (!wanted || wanted === decision) && (words.some(matches) || Boolean(matches(cluster.context)));
}

/** @type {(name: string) => string} */
const username = (name) => `system:serviceaccount:${name.replace("/", ":")}`;

/** @type {(href: string, cluster: Cluster, badges: Child[], title: string, detail: string, aside: string) => Element} */
function row(href, cluster, badges, title, detail, aside) {
  const where = cluster.context !== null && make("span", { class: "badge cluster" }, cluster.name);
  const text = make("span", {}, make("b", {}, title), make("small", {}, detail));
  const marks = make("span", { class: "badges" }, ...badges, where);
  return make("a", { class: "row", href }, marks, text, make("small", {}, aside));
}

/** @type {<T>(title: string, items: [T, Cluster][], draw: (item: T, cluster: Cluster) => Element) => Element | null} */
function list(title, items, draw) {
  if (!items.length) return null;
  const rows = folded(items, LISTED, (some) => make("div", {}, ...some.map(([item, cluster]) => draw(item, cluster))));
  return card(`${title}: ${items.length.toLocaleString("en")}`, rows);
}

/** @type {(incident: Incident) => Element} */
export const stateBadge = ({ state }) => make("span", { class: `badge ${state}` }, state);

/** @type {(it: Incident, cluster: Cluster) => Element} */
export const incidentRow = (it, cluster) =>
  row(
    link({ incident: it.id }, cluster),
    cluster,
    [badge(it.decision), stateBadge(it)],
    it.headline,
    `${it.outcome[0].toUpperCase()}${it.outcome.slice(1)}.`,
    when(it.opened),
  );

/** @type {(it: Finding, cluster: Cluster) => Element} */
export const findingRow = (it, cluster) =>
  row(
    link(it.incident ? { incident: it.incident } : { account: it.accounts[0] }, cluster),
    cluster,
    [badge(it.decision)],
    it.accounts.join(", "),
    `${it.title} · ${it.id}`,
    when(it.time),
  );

/** @type {() => (Element | null)[]} */
export function incidentLists() {
  const words = (/** @type {Incident} */ it) => [
    ...it.findings,
    ...it.accounts.flatMap((name) => [name, username(name)]),
    ...it.facts.map(([, value]) => value),
    ...it.timeline.map(({ auditID }) => auditID ?? null),
    it.headline,
  ];
  const all = everywhere((cluster) => cluster.incidents.filter((it) => isShown(it.decision, words(it), cluster)));
  all.sort(([a], [b]) => b.decision.localeCompare(a.decision));
  const having = (/** @type {string} */ state) => all.filter(([it]) => it.state === state);
  return [
    list("Open", having("open"), incidentRow),
    list("Contained, and waiting for a person to close them", having("contained"), incidentRow),
    list("Closed", having("closed"), incidentRow),
  ];
}

/** @type {() => Element | null} */
export function findingList() {
  const words = (/** @type {Finding} */ it) => [it.id, it.incident, it.pod, it.address, ...it.accounts.map(username)];
  const isWanted = (/** @type {Finding} */ it, /** @type {Cluster} */ cluster) =>
    isShown(it.decision, [...words(it), ...it.accounts], cluster);
  const all = everywhere((cluster) => cluster.findings.filter((it) => isWanted(it, cluster)));
  all.sort(([a], [b]) => b.time.localeCompare(a.time));
  return list("Findings", all, findingRow);
}

/** @type {() => [Account, Cluster][]} */
function shownAccounts() {
  const team = place().get("team");
  const words = (/** @type {Account} */ it) => [it.name, it.user, it.team, ...it.pods, ...it.addresses];
  const all = everywhere((cluster) => cluster.accounts.filter((it) => isShown(it.decision, words(it), cluster)));
  const rank = (/** @type {Account} */ it) => ["BLOCK", "ALERT", "ALLOW"].indexOf(it.decision);
  return all.filter(([it]) => team === null || it.team === team).sort(([a], [b]) => rank(a) - rank(b));
}

/** @type {() => Element | null} */
export const accountList = () =>
  list("Accounts", shownAccounts(), (it, cluster) => {
    const detail = [it.reason ?? it.phase, it.action && `action: ${it.action}`].filter(Boolean).join(" · ");
    const href = link({ account: it.name }, cluster);
    return row(href, cluster, [badge(it.decision)], it.name, detail, `trust ${it.trust.toFixed(2)}`);
  });

/** A ring whose arcs follow the team's decisions.
 * @type {(name: string, members: Account[]) => Element} */
function ring(name, members) {
  const [svg, caption] = [make("svg", { viewBox: "-30 -30 60 60", "aria-hidden": "true" }), make("span")];
  let drawn = 0;
  for (const decision of /** @type {Decision[]} */ (["BLOCK", "ALERT", "ALLOW"])) {
    const size = members.filter((it) => it.decision === decision).length;
    const arc = { pathLength: members.length, "stroke-dasharray": `${size} ${members.length}` };
    svg.append(make("circle", { r: 25, class: decision, "stroke-dashoffset": -drawn, ...arc }));
    if (size) caption.append(make("span", { class: decision }, ` ${MARKS[decision]}\u00a0${size}`));
    drawn += size;
  }
  svg.append(make("text", { y: 5 }, String(members.length)));
  return make("a", { class: "team", href: link({ view: "accounts", team: name }) }, svg, make("b", {}, name), caption);
}

/** @type {() => Element | null} */
export function teamRings() {
  const accounts = shownAccounts().map(([it]) => it);
  const teams = [...Map.groupBy(accounts, (it) => it.team)];
  const draw = (/** @type {[string, Account[]][]} */ some) =>
    make("div", { class: "teams" }, ...some.map(([name, members]) => ring(name, members)));
  return teams.length > 1 ? card("Teams, by first owner or else namespace", folded(teams, 9, draw)) : null;
}

/** The counts of `nhiguard status`, and what is done about the blocks.
 * @type {() => Element} */
export function totals() {
  const accounts = clusters.flatMap((cluster) => cluster.accounts);
  const having = (/** @type {Decision} */ decision) => accounts.filter((it) => it.decision === decision);
  const names = { Annotate: "only annotated", Confine: "confined", Deny: "denied", Revoke: "to be revoked" };
  const actions = Object.entries(names).flatMap(([action, name]) => {
    const size = having("BLOCK").filter((it) => (it.action ?? "Annotate") === action).length;
    return size ? [`${size} ${name}`] : [];
  });
  return quiet(
    `${count(accounts.length, "account")}: ${having("BLOCK").length} BLOCK`,
    actions.length > 0 && ` (${actions.join(", ")})`,
    `, ${having("ALERT").length} ALERT, ${having("ALLOW").length} ALLOW.`,
  );
}
