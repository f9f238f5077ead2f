// The pieces that views are made of. Data reaches the document as a text node or an attribute value, never as markup.

/** @import {Decision} from "./data.js" */
/** @typedef {Node | string | null | false} Child */

/** Each decision has a shape of its own, so that colour is never the only sign. */
export const MARKS = { ALLOW: "●", ALERT: "▲", BLOCK: "■" };
const SVG_TAGS = ["svg", "circle", "path", "text"];

/** @type {(tag: string, attributes?: Record<string, string | number>, ...children: Child[]) => Element} */
export function make(tag, attributes = {}, ...children) {
  const element = SVG_TAGS.includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children.filter((child) => child !== null && child !== false));
  return element;
}

/** @type {(title: string, ...children: Child[]) => Element} */
export const card = (title, ...children) => make("section", {}, make("h2", {}, title), ...children);
/** @type {(...children: Child[]) => Element} */
export const quiet = (...children) => make("p", { class: "quiet" }, ...children);
/** @type {(text: string) => Element} */
export const unknown = (text) => make("p", { class: "unknown" }, make("b", {}, "Unknown. "), text);
/** @type {(decision: Decision) => Element} */
export const badge = (decision) => make("span", { class: `badge ${decision}` }, `${MARKS[decision]} ${decision}`);
/** @type {(time: string | number) => string} */
export const when = (time) => `${new Date(time).toISOString().slice(0, 19).replace("T", " ")} UTC`;
/** @type {(number: number, noun: string) => string} */
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
/** @type {(lines: Child[]) => Element} */
export const bullets = (lines) => make("ul", {}, ...lines.map((line) => make("li", {}, line)));

/** @type {(pairs: [string, Child][]) => Element} */
export const facts = (pairs) =>
  make("dl", {}, ...pairs.flatMap(([label, value]) => (value ? [make("dt", {}, label), make("dd", {}, value)] : [])));

/** The first `most` items, and the rest behind a control that counts them.
 * @type {<T>(items: T[], most: number, draw: (items: T[]) => Element) => Element} */
export function folded(items, most, draw) {
  if (items.length <= most) return draw(items);
  const rest = make("details", {}, make("summary", {}, `${(items.length - most).toLocaleString("en")} more`));
  rest.addEventListener("toggle", () => rest.append(draw(items.slice(most))), { once: true });
  return make("div", {}, draw(items.slice(0, most)), rest);
}

/** @type {(text: string) => Element} */
export function command(text) {
  const code = make("code", {}, text);
  const button = make("button", { type: "button", "aria-label": `Copy ${text}`, "aria-live": "polite" }, "Copy");
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(text);
      button.textContent = "Copied";
    } catch {
      // A browser may keep the clipboard from a file.
      getSelection()?.selectAllChildren(code);
      button.textContent = "Selected";
    }
  });
  button.addEventListener("blur", () => button.replaceChildren("Copy"));
  return make("div", { class: "command" }, code, button);
}
