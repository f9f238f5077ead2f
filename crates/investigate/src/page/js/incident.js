// One incident: what happened, whether it was stopped, and what is left to do.

import { aimed } from "./data.js";
import { badge, bullets, card, command, facts, folded, make, quiet, unknown, when } from "./dom.js";
import { stateBadge } from "./lists.js";
import { link } from "./place.js";

/** @import {Chore, Cluster, Incident, Moment} from "./data.js" */

/** @type {(chore: Chore, cluster: Cluster) => Element} */
const chore = (it, cluster) =>
  make("li", {}, make("b", {}, `${it.task} `), it.what, it.command !== null && command(aimed(it.command, cluster)));

/** @type {(moment: Moment) => Element} */
const moment = ({ time, kind, what, auditID }) =>
  make(
    "li",
    { class: kind },
    make("time", { datetime: time }, when(time)),
    make("span", {}, what, auditID ? make("small", {}, `audit ID ${auditID}`) : null),
  );

/** Only a long run of calls is folded, so that what nhiguard and people did stays in sight.
 * @type {(moments: Moment[]) => Element[]} */
function timeline(moments) {
  /** @type {Moment[][]} */
  const runs = [];
  for (const it of moments) {
    if (it.kind === runs.at(-1)?.[0].kind) runs.at(-1)?.push(it);
    else runs.push([it]);
  }
  const draw = (/** @type {Moment[]} */ some) => make("ol", { class: "timeline" }, ...some.map(moment));
  return runs.map((run) => (run[0].kind === "call" ? folded(run, 8, draw) : draw(run)));
}

/** `level` is the tag of its heading.
 * @type {(incident: Incident, cluster: Cluster, level: string) => Element[]} */
export function incidentView(it, cluster, level) {
  const accounts = it.accounts.flatMap((name) => [make("a", { href: link({ account: name }, cluster) }, name), " "]);
  const id = level === "h1" ? it.id : make("a", { href: link({ incident: it.id }, cluster) }, it.id);
  const steps = it.next.map((step) => make("li", {}, step.why, command(aimed(step.command, cluster))));
  return [
    make(
      "section",
      { class: `lead ${it.state === "open" ? it.decision : it.state}` },
      quiet(badge(it.decision), " ", stateBadge(it), " Incident ", id, " ", make("time", {}, `· ${when(it.opened)}`)),
      make(level, { class: "headline" }, it.headline),
      make("p", { class: "outcome" }, `Outcome: ${it.outcome}.`),
      facts([["Cluster", cluster.name], ["Accounts", make("span", { class: "links" }, ...accounts)], ...it.facts]),
    ),
    card("Why it is suspect", bullets(it.reasons)),
    make(
      "div",
      { class: "pair" },
      card(
        `${it.decision === "BLOCK" ? "To rotate and remove" : "If it was not the owner"}: ${it.chores.length}`,
        ...it.unknown.map(unknown),
        it.chores.length ? null : quiet("No recorded call read a Secret or changed anything."),
        make("ul", { class: "steps" }, ...it.chores.map((one) => chore(one, cluster))),
      ),
      card(
        "Next",
        make("ul", { class: "steps next" }, ...steps),
        !cluster.live && quiet("This page is of a log: add the same --log and --objects."),
      ),
    ),
    card("Timeline", ...timeline(it.timeline)),
  ];
}
