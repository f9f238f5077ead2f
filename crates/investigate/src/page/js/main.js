// Shows the view that the address names.

import { accountView } from "./account.js";
import { clusters, failures } from "./data.js";
import { count, make, quiet, unknown, when } from "./dom.js";
import { incidentView } from "./incident.js";
import { accountList, findingList, incidentLists, teamRings, totals } from "./lists.js";
import { changed, link, place } from "./place.js";

/** @import {Child} from "./dom.js" */

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const search = /** @type {HTMLInputElement} */ (document.getElementById("search"));

/** @type {(title: string, advice: string) => Child[]} */
const notice = (title, advice) => [make("section", {}, make("h1", {}, title), quiet(advice))];

/** @type {(title: string, lists: (Element | null)[], ifEmpty: string) => Child[]} */
function listView(title, lists, ifEmpty) {
  const options = ["", "BLOCK", "ALERT", "ALLOW"].map((value) => make("option", { value }, value || "Any"));
  const select = /** @type {HTMLSelectElement} */ (make("select", {}, ...options));
  select.value = place().get("decision") ?? "";
  select.addEventListener("change", () => {
    history.replaceState(null, "", changed("decision", select.value));
    show();
    main.querySelector("select")?.focus();
  });
  const heading = make("div", {}, make("h1", {}, title), totals());
  const isNarrowed = ["q", "decision", "team"].some((name) => place().has(name));
  return [
    make("div", { class: "title" }, heading, make("label", {}, "Decision ", select)),
    ...clusters.flatMap(({ context, gaps }) => gaps.map((gap) => unknown(context ? `${context}: ${gap}` : gap))),
    ...lists,
    lists.every((list) => list === null) && make("section", {}, quiet(isNarrowed ? "Nothing matches." : ifEmpty)),
  ];
}

/** @type {() => string} */
const listName = () => place().get("view") ?? (place().has("team") ? "accounts" : "incidents");

/** @type {() => Child[]} */
function route() {
  const here = place();
  const [id, name] = [here.get("incident"), here.get("account") ?? here.get("identity")];
  if (!clusters.length) return notice("The operator did not answer", "Nothing is known. Reload to ask again.");
  if (here.has("q")) return listView("Search", [...incidentLists(), accountList(), findingList()], "");
  for (const cluster of clusters.filter(({ context }) => !here.has("cluster") || context === here.get("cluster"))) {
    const incident = cluster.incidents.find(({ findings }) => id !== null && findings.includes(id));
    if (incident) return incidentView(incident, cluster, "h1");
    const account = cluster.accounts.find((it) => it.name === name || it.user === name);
    if (account) return accountView(account, cluster);
  }
  const open = clusters.flatMap(({ incidents }) => incidents).filter(({ state }) => state === "open").length;
  switch (id ?? name ?? listName()) {
    case "incidents":
      return listView(count(open, "open incident"), incidentLists(), "There has been no incident.");
    case "accounts":
      return listView(here.get("team") ?? "Accounts", [teamRings(), accountList()], "There is no account.");
    case "findings":
      return listView("Findings", [findingList()], "There has been no finding.");
    default:
      return notice(
        `${id ?? name ?? listName()} is not on this page`,
        "It may be of another cluster or time. Try the search.",
      );
  }
}

function show() {
  search.value = place().get("q") ?? "";
  const children = [...failures.map(unknown), ...route()];
  main.replaceChildren(...children.filter((child) => child !== null && child !== false));
  const isList = !["q", "incident", "account", "identity"].some((name) => place().has(name));
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = isList && tab.getAttribute("href") === link({ view: listName() }) ? "page" : null;
  }
  document.title = `${main.querySelector("h1")?.textContent} · nhiguard`;
}

search.addEventListener("input", () => {
  // One search is one step of history, however many keys it took.
  history[place().has("q") ? "replaceState" : "pushState"](null, "", changed("q", search.value));
  show();
});
addEventListener("hashchange", () => {
  show();
  scrollTo(0, 0);
  main.focus({ preventScroll: true });
});
const moments = clusters.map(({ name, now }) => `${name} as of ${when(now)}`.trim());
document.getElementById("context")?.append(moments.join(" · "));
show();
