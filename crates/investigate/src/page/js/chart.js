// An account's history. The labels are HTML, so that they keep their size on a phone.

import { card, MARKS, make, quiet, when } from "./dom.js";

/** @import {Account, Finding} from "./data.js" */

/** @type {(values: number[], top: number, period: [number, number], findings: Finding[], kind: string) => Element} */
function chart(values, top, [start, end], findings, kind) {
  const height = (/** @type {number} */ value) => 100 * (1 - Math.min(1, value / top));
  const steps = values.map((value, index) => `V${height(value)}H${(100 * (index + 1)) / values.length}`).join("");
  const line = `M0 ${height(values[0])}${steps}`;
  const plot = make(
    "div",
    { class: "plot" },
    make(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none", class: kind, "aria-hidden": "true" },
      make("path", { d: `${line}V100H0Z`, class: "area" }),
      make("path", { d: line, class: "line" }),
    ),
  );
  for (const { time, decision, title } of findings) {
    const share = (Date.parse(time) - start) / (end - start);
    const mark = { class: `mark ${decision}`, style: `left: ${100 * Math.min(1, share)}%`, title };
    if (share >= 0) plot.append(make("span", mark, MARKS[decision]));
  }
  const axis = (/** @type {string} */ name, /** @type {string[]} */ ...labels) =>
    make("div", { class: name }, ...labels.map((label) => make("span", {}, label)));
  return make("div", { class: "chart" }, axis("y", String(top), "0"), plot, axis("x", when(start), when(end)));
}

/** @type {(account: Account, findings: Finding[]) => Element[]} */
export function charts({ series: { start, width, points }, trust, decision }, findings) {
  if (!points.length) return [];
  /** @type {[number, number]} */
  const period = [start, start + width * points.length];
  const calls = points.map((point) => point[0]);
  // The line ends where the heading says that it is now.
  const trusts = [...points.slice(0, -1).map((point) => point[1] / 100), trust];
  const bits = points.map((point) => point[2] / 10);
  const marks = "▲ and ■ mark findings.";
  return [
    card(
      "Trust",
      quiet(`How sure nhiguard is that the caller is the owner, from 0 to 1. It is ${trust.toFixed(2)} now. ${marks}`),
      chart(trusts, 1, period, findings, decision),
    ),
    card(
      "Calls",
      quiet(`How many calls it made in each ${width < 120e3 ? `${width / 1e3} seconds` : `${width / 60e3} minutes`}.`),
      chart(calls, Math.max(1, ...calls), period, findings, "accent"),
    ),
    card(
      "Variety",
      quiet("How many kinds of object it uses, as entropy in bits. It rises when a caller explores."),
      chart(bits, Math.ceil(Math.max(1, ...bits)), period, findings, "accent"),
    ),
  ];
}
