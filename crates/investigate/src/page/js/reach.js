// An account's blast radius: what suspect calls touched, as a tree, and what its rights would allow.

import { aimed } from "./data.js";
import { badge, bullets, card, command, count, folded, make, quiet, unknown } from "./dom.js";
import { link } from "./place.js";

/** @import {Account, Cluster, Part} from "./data.js" */

/** Hop 0 is the account itself, and the touched ones follow it.
 * @type {(part: Part, hop: number, cluster: Cluster) => Element} */
function branch(part, hop, cluster) {
  const data = part.data.filter(({ by }) => by === hop).map(({ what }) => make("li", {}, what));
  const accounts = part.accounts.map(({ name, decision, from, how }, index) => {
    if (from !== hop) return null;
    const target = make("a", { href: link({ account: name }, cluster) }, name);
    return make("li", {}, `${how} `, target, " ", badge(decision), branch(part, index + 1, cluster));
  });
  return make("ul", { class: "tree" }, ...data, ...accounts);
}

/** @type {(part: Part) => string} */
const size = ({ accounts, data }) => `${count(accounts.length, "account")}, ${count(data.length, "group")} of data`;

/** @type {(account: Account, cluster: Cluster) => Element[]} */
export function blastRadius({ name, isSafe, reach: { touched, possible, isWhole, owners } }, cluster) {
  const lines = [...possible.data.map(({ what }) => what), ...possible.accounts.map(({ path }) => path)];
  const isKnown = cluster.hasRbac && isWhole;
  return [
    card(`Touched by suspect calls: ${size(touched)}`, make("b", {}, name), branch(touched, 0, cluster)),
    card(
      isKnown ? `Within reach: ${size(possible)}` : "Within reach",
      quiet("What someone with this account's token could get to, by its rights."),
      !cluster.hasRbac && unknown("There are no RBAC objects to go by. For a log, pass --objects."),
      folded(lines, 8, bullets),
      owners.length > 0 && quiet(`Owners who are exposed through it: ${owners.join(", ")}.`),
      cluster.hasRbac && !isWhole && unknown("The page does not follow it to the end. The terminal does."),
      cluster.hasRbac && !isWhole && isSafe && command(aimed(`nhiguard blast-radius ${name}`, cluster)),
    ),
  ];
}
