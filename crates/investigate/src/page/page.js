// @ts-check
// Everything from the data reaches the document as a text node or an attribute value, never as markup.

/**
 * @typedef {"ALLOW" | "ALERT" | "BLOCK"} Decision
 * @typedef {{label: string, kind: Decision | "DATA", from: number | null, how: string, touched: boolean}} GraphNode
 * @typedef {{nodes: GraphNode[], more: boolean, owners: string[], indirectOwners: string[]}} Graph
 * @typedef {{start: number, width: number, points: [number, number, number][]}} Series
 * @typedef {{name: string, team: string, decision: Decision, trust: number, phase: string, events: number,
 *   usual: string, reason: string | null, shares: Record<string, number> | null,
 *   next: {effect: string, command: string | null} | null, series: Series, graph: Graph | null}} Identity
 * @typedef {{time: string, decision: Decision, title: string, identities: string[], reasons: string[]}} Finding
 * @typedef {Node | string | null} Child
 */

/** @type {{cluster: string, now: string, identities: Identity[], findings: Finding[]}} */
const data = JSON.parse(document.getElementById("data")?.textContent ?? "");
const search = /** @type {HTMLInputElement} */ (document.getElementById("search"));

/** Each state has a shape of its own, so that colour is never the only sign. */
const MARKS = { ALLOW: "●", ALERT: "▲", BLOCK: "■", DATA: "◆" };
const SVG_TAGS = ["svg", "g", "circle", "rect", "path", "text", "title"];
const LISTED = 100;
const TEAMS = 60;

/** @type {(tag: string, attributes?: Record<string, string | number>, ...children: Child[]) => Element} */
function make(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children.filter((child) => child !== null));
  return element;
}

/** @type {(span: number, title: string, ...children: Child[]) => Element} */
const card = (span, title, ...children) =>
  make("section", { style: `--span: ${span}` }, make("h2", {}, title), ...children);
/** @type {(text: string) => Element} */
const quiet = (text) => make("p", { class: "quiet" }, text);
/** @type {(decision: Decision) => Element} */
const badge = (decision) => make("span", { class: `badge ${decision}` }, `${MARKS[decision]} ${decision}`);
/** @type {(time: string | number) => string} */
const when = (time) => `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;
/** @type {(identities: Identity[], decision: Decision) => number} */
const countOf = (identities, decision) => identities.filter((identity) => identity.decision === decision).length;

/** @type {(share: number, kind: string) => Element} */
function bar(share, kind) {
  const part = (/** @type {number} */ width, /** @type {number} */ opacity) =>
    make("rect", { width, height: 6, rx: 3, fill: "currentColor", opacity });
  return make("svg", { width: 96, height: 6, class: kind }, part(96, 0.18), part(96 * share, 1));
}

/** @type {(title: string, span: number, identities: Identity[], most: number) => Element} */
function list(title, span, identities, most) {
  const rows = identities.slice(0, most).map((identity) => {
    const name = make("span", {}, make("b", {}, identity.name), make("small", {}, identity.reason ?? identity.phase));
    const href = `#identity=${encodeURIComponent(identity.name)}`;
    return make(
      "a",
      { class: "row", href },
      badge(identity.decision),
      name,
      bar(identity.trust, identity.decision),
      identity.trust.toFixed(2),
    );
  });
  const rest = identities.length - most;
  return card(
    span,
    title,
    ...rows,
    rest > 0 ? quiet(`and ${rest.toLocaleString("en")} more: search for one`) : null,
    rows.length ? null : quiet("None."),
  );
}

/** A ring whose area follows the team's size, and whose arcs follow its decisions.
 * @type {(name: string, members: Identity[], largest: number) => Element} */
function team(name, members, largest) {
  const radius = 16 + 40 * Math.sqrt(members.length / largest);
  const size = 2 * radius + 10;
  const ring = make("svg", {
    width: size,
    height: size,
    viewBox: `${-size / 2} ${-size / 2} ${size} ${size}`,
    "aria-hidden": "true",
  });
  const caption = make("span");
  let drawn = 0;
  for (const decision of /** @type {Decision[]} */ (["BLOCK", "ALERT", "ALLOW"])) {
    const count = countOf(members, decision);
    const arc = {
      pathLength: members.length,
      "stroke-dasharray": `${count} ${members.length}`,
      "stroke-dashoffset": -drawn,
      transform: "rotate(-90)",
    };
    ring.append(
      make("circle", {
        r: radius,
        fill: "none",
        stroke: "currentColor",
        "stroke-width": decision === "ALLOW" ? 4 : 9,
        class: decision,
        ...arc,
      }),
    );
    if (count && decision !== "ALLOW")
      caption.append(make("span", { class: decision }, ` ${MARKS[decision]} ${count} `));
    drawn += count;
  }
  ring.append(
    make("text", { "text-anchor": "middle", y: 5, style: "font-size: 15px; font-weight: 650" }, String(members.length)),
  );
  return make(
    "a",
    { class: "team", href: `#team=${encodeURIComponent(name)}` },
    ring,
    make("b", {}, name),
    caption.hasChildNodes() ? caption : quiet("all quiet"),
  );
}

/** @type {() => Element[]} */
function fleet() {
  const all = data.identities;
  // The identities come worst first, so the teams do too.
  const teams = [...Map.groupBy(all, (identity) => identity.team)];
  const largest = teams.reduce((most, [, members]) => Math.max(most, members.length), 1);
  /** @type {(title: string, value: number, kind: string) => Element} */
  const figure = (title, value, kind) =>
    card(3, title, make("div", { class: `figure ${kind}` }, value.toLocaleString("en")));
  const rings = make(
    "div",
    { class: "teams" },
    ...teams.slice(0, TEAMS).map(([name, members]) => team(name, members, largest)),
  );
  return [
    figure("Identities", all.length, ""),
    figure(`${MARKS.BLOCK} Blocked`, countOf(all, "BLOCK"), "BLOCK"),
    figure(`${MARKS.ALERT} Under alert`, countOf(all, "ALERT"), "ALERT"),
    figure(`${MARKS.ALLOW} Allowed`, countOf(all, "ALLOW"), "ALLOW"),
    card(
      7,
      "Teams, by first owner or else namespace",
      rings,
      teams.length > TEAMS ? quiet(`and ${teams.length - TEAMS} more teams`) : null,
    ),
    list("Least trusted", 5, all, 10),
  ];
}

/** @type {(series: Series, value: (point: [number, number, number]) => number, top: number, kind: string, findings: Finding[]) => Element} */
function chart(series, value, top, kind, findings) {
  const [width, height] = [620, 130];
  const span = series.width * series.points.length;
  if (!span) return quiet("No calls.");
  const steps = series.points
    .map((point, index) => `V${height * (1 - value(point) / top)}H${(width * (index + 1)) / series.points.length}`)
    .join("");
  const first = `M0 ${height * (1 - value(series.points[0]) / top)}`;
  const svg = make("svg", { viewBox: `-32 -18 ${width + 40} ${height + 42}`, role: "img", class: "quiet" });
  for (const share of [0, 0.5, 1]) {
    const y = height * (1 - share);
    svg.append(
      make("path", { d: `M0 ${y}H${width}`, stroke: "currentColor", opacity: 0.2 }),
      make("text", { x: -8, y: y + 4, "text-anchor": "end" }, String(top * share)),
    );
  }
  const area = make("path", { d: `${first}${steps}V${height}H0Z`, fill: "currentColor", opacity: 0.1 });
  svg.append(
    make(
      "g",
      { class: kind },
      area,
      make("path", { d: first + steps, fill: "none", stroke: "currentColor", "stroke-width": 2 }),
    ),
  );
  svg.append(
    make("text", { y: height + 20 }, when(series.start)),
    make("text", { x: width, y: height + 20, "text-anchor": "end" }, when(series.start + span)),
  );
  for (const finding of findings) {
    const x = (width * (Date.parse(finding.time) - series.start)) / span;
    const line = make("path", { d: `M${x} 0V${height}`, stroke: "currentColor", "stroke-dasharray": "3 3" });
    const mark = make(
      "text",
      { x, y: -5, "text-anchor": "middle" },
      MARKS[finding.decision],
      make("title", {}, finding.title),
    );
    if (x >= 0) svg.append(make("g", { class: finding.decision }, line, mark));
  }
  return svg;
}

/** A tree from left to right. A solid line is what suspect calls did, and a dashed one what could be done.
 * @type {(graph: Graph) => Element} */
function tree({ nodes }) {
  const [box, column, line] = [236, 372, 38];
  /** @type {[number, number][]} */
  const places = [];
  let rows = 0;
  /** @type {(index: number, depth: number) => void} */
  const place = (index, depth) => {
    places[index] = [depth * column, rows * line];
    const children = [...nodes.keys()].filter((child) => nodes[child].from === index);
    children.sort((a, b) => Number(nodes[b].touched) - Number(nodes[a].touched));
    for (const child of children) place(child, depth + 1);
    if (!children.length) rows += 1;
  };
  place(0, 0);
  const width = Math.max(...places.map(([x]) => x)) + box + 2;
  // It shrinks a little to fit before it scrolls.
  const style = `max-width: ${width}px; min-width: ${0.8 * width}px`;
  const svg = make("svg", { viewBox: `0 0 ${width} ${rows * line}`, style, role: "img" });
  for (const [index, node] of nodes.entries()) {
    const [x, y] = places[index];
    if (node.from !== null) {
      const [fromX, fromY] = places[node.from];
      const path = { d: `M${fromX + box} ${fromY + 16}h10V${y + 16}H${x}`, fill: "none", stroke: "currentColor" };
      const edge = make("path", {
        ...path,
        "stroke-width": node.touched ? 2.5 : 1,
        "stroke-dasharray": node.touched ? "none" : "4 4",
      });
      const words = node.how.length > 20 ? `${node.how.slice(0, 19)}…` : node.how;
      svg.append(
        make(
          "g",
          { class: node.touched ? "plain" : "quiet" },
          edge,
          make("text", { x: x - 5, y: y + 11, "text-anchor": "end", class: "halo" }, words),
        ),
      );
    }
    const frame = make("rect", {
      x: x + 1,
      y: y + 1,
      width: box,
      height: 30,
      rx: 7,
      stroke: "currentColor",
      fill: "currentColor",
      "fill-opacity": 0.08,
    });
    const label = make(
      "text",
      { x: x + 27, y: y + 20, class: "plain" },
      node.label.length > 31 ? `${node.label.slice(0, 30)}…` : node.label,
    );
    svg.append(
      make(
        "g",
        { class: node.kind },
        make("title", {}, `${node.how} ${node.label}`),
        frame,
        make("text", { x: x + 10, y: y + 20 }, MARKS[node.kind]),
        label,
      ),
    );
  }
  return make("div", { class: "wide" }, svg);
}

/** @type {(identity: Identity) => Element} */
function radius({ graph, name }) {
  const command = `nhiguard blast-radius ${name}`;
  if (!graph)
    return card(
      12,
      "Blast radius",
      quiet(`It is drawn for the least trusted identities. For this one, run: ${command}`),
    );
  const owners = `Owners: ${graph.owners.join(", ") || "none"}. Indirectly exposed: ${graph.indirectOwners.join(", ") || "none"}.`;
  const legend = "Solid: done by suspect calls. Dashed: within reach. ■ blocked, ▲ under alert, ● allowed, ◆ data.";
  return card(
    12,
    "Blast radius",
    tree(graph),
    quiet(`${legend} ${owners}`),
    graph.more ? quiet(`More is within reach: ${command}`) : null,
  );
}

/** @type {(identity: Identity) => Element[]} */
function detail(identity) {
  const findings = data.findings.filter((finding) => finding.identities.includes(identity.name));
  const told = findings.slice(0, 20).map((finding) => {
    const reasons = make("ul", {}, ...finding.reasons.map((reason) => make("li", {}, reason)));
    return make(
      "div",
      { class: "finding" },
      badge(finding.decision),
      make("b", {}, ` ${finding.title} `),
      make("span", { class: "quiet" }, when(finding.time)),
      reasons,
    );
  });
  const shares = Object.entries(identity.shares ?? {}).sort((a, b) => b[1] - a[1]);
  const layers = shares.map(([layer, share]) =>
    make(
      "div",
      { class: "row" },
      layer,
      make("span"),
      bar(Math.max(0, share) / shares[0][1], "DATA"),
      share.toFixed(1),
    ),
  );
  const facts = `Trust ${identity.trust.toFixed(2)} · ${identity.phase} · ${identity.events.toLocaleString("en")} calls · ${identity.usual}`;
  const { next } = identity;
  return [
    card(
      12,
      identity.team,
      make("h1", {}, `${identity.name} `, badge(identity.decision)),
      quiet(facts),
      next && make("p", {}, `Next: ${next.effect}.`),
      next?.command ? make("code", {}, next.command) : null,
    ),
    card(
      6,
      "Trust",
      chart(identity.series, (point) => point[1] / 100, 1, identity.decision, findings),
    ),
    card(
      6,
      "Entropy of resources, in bits",
      chart(identity.series, (point) => point[2] / 10, 5, "DATA", findings),
    ),
    radius(identity),
    card(8, "Findings", ...told, told.length ? null : quiet("None.")),
    card(4, "Evidence by layer", ...layers, layers.length ? null : quiet("None.")),
  ];
}

/** @type {() => Element[]} */
function route() {
  const place = new URLSearchParams(location.hash.slice(1));
  const [wanted, name] = [search.value.trim().toLowerCase(), place.get("team")];
  const identity = data.identities.find((candidate) => candidate.name === place.get("identity"));
  if (wanted)
    return [
      list(
        "Matches",
        12,
        data.identities.filter((one) => `${one.name} ${one.team}`.toLowerCase().includes(wanted)),
        LISTED,
      ),
    ];
  if (name !== null)
    return [
      list(
        name,
        12,
        data.identities.filter((one) => one.team === name),
        LISTED,
      ),
    ];
  return identity ? detail(identity) : fleet();
}

const show = () => document.getElementById("view")?.replaceChildren(...route());
document.getElementById("context")?.append([data.cluster, `as of ${when(data.now)}`].filter(Boolean).join(" · "));
search.addEventListener("input", show);
addEventListener("hashchange", () => {
  search.value = "";
  scrollTo(0, 0);
  show();
});
show();
