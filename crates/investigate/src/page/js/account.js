// One account: its open incidents first, then what it can reach and what is usual for it.

import { charts } from "./chart.js";
import { badge, bullets, card, count, facts, folded, make, quiet } from "./dom.js";
import { incidentView } from "./incident.js";
import { findingRow, incidentRow } from "./lists.js";
import { blastRadius } from "./reach.js";

/** @import {Account, Cluster, Finding} from "./data.js" */

/** @type {(account: Account, cluster: Cluster) => (Element | false)[]} */
export function accountView(it, cluster) {
  const findings = cluster.findings.filter(({ accounts }) => accounts.includes(it.name));
  const incidents = cluster.incidents.filter(({ accounts }) => accounts.includes(it.name));
  const worst = incidents.find(({ state }) => state !== "closed");
  const others = incidents.filter((incident) => incident !== worst);
  const shares = Object.entries(it.shares ?? {}).sort((a, b) => b[1] - a[1]);
  const rows = (/** @type {Finding[]} */ some) => make("div", {}, ...some.map((one) => findingRow(one, cluster)));
  return [
    make(
      "div",
      { class: "title" },
      make("h1", {}, `${it.name} `, badge(it.decision)),
      quiet(`Trust ${it.trust.toFixed(2)} · ${it.phase} · ${count(it.events, "call")} · ${it.team}`),
    ),
    ...(worst ? incidentView(worst, cluster, "h2") : []),
    others.length > 0 &&
      card(worst ? "Other incidents" : "Incidents", ...others.map((one) => incidentRow(one, cluster))),
    make("div", { class: "pair even" }, ...blastRadius(it, cluster)),
    make(
      "div",
      { class: "pair even" },
      card("Usual calls", it.usual.length ? folded(it.usual, 12, bullets) : quiet("It has none.")),
      card(
        "Enforcement",
        facts([
          ["Set now", it.response],
          ["Advised", it.advice],
          ["Pods", it.pods.join(", ")],
          ["Addresses", it.addresses.join(", ")],
          ["Evidence", shares.map(([layer, share]) => `${layer} ${share.toFixed(1)}`).join(", ")],
        ]),
      ),
    ),
    findings.length > 0 && card(`Findings: ${findings.length}`, folded(findings, 20, rows)),
    make("div", { class: "charts" }, ...charts(it, findings)),
  ];
}
