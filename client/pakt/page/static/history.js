// The timeline: decisions and fills, a page at a time.

import { button, capital, choice, el, empty, freshness, notice, pill, trouble, when, withCode } from "./dom.js";

const FILTERS = { all: "All", fills: "Fills", stop_outs: "Stop-outs", refused: "Refused", signed: "Signed", owner: "Owner" };

const reported = ({ reason, result }) =>
  el("blockquote", "", el("span", "muted", "Reported, not verified"), reason && el("bdi", "", reason), result && el("bdi", "muted", result));

function entry(row) {
  const title = el("div", "split", el("strong", "", withCode(capital(row.title))), el("time", "muted", when(row.time_ms)));
  return el("li", "", pill(row.tone, row.label), el("div", "", title, row.detail && el("p", "", row.detail), row.reported.map(reported)));
}

function rows({ page, show }, isLoading) {
  if (page?.rows.length) return el("ol", "events", page.rows.map(entry));
  if (isLoading || !page) return empty("Loading…");
  if (page.next !== null) return empty("Nothing of this kind in this stretch. Older looks further back.");
  return empty(show === "all" ? "Nothing to show." : "Nothing of this kind.");
}

// `paging` is {show, starts, page, problem}, where `starts` has the start of each page up to this one.
export function timeline(trail, fills, paging, turnTo) {
  const { show, starts, page, problem } = paging;
  const { fills: _, stop_outs: __, ...withoutFills } = FILTERS;
  const source = (name, feed) => feed && freshness(feed, `${name} read`);
  const hasOlder = Boolean(page?.next);
  return el(
    "section",
    "card",
    el("div", "split heading", el("h2", "", "Timeline"), el("span", "sources", source("decisions", trail), source("fills", fills))),
    trouble(trail),
    fills && trouble(fills),
    choice("Show", fills ? FILTERS : withoutFills, show, (chosen) => turnTo(chosen, [0])),
    problem ? notice("warn", problem) : rows(paging, !trail.data && !trail.error),
    (hasOlder || starts.length > 1) &&
      el(
        "div",
        "actions",
        el("span", "muted", `Page ${starts.length}`),
        button("Newer", "", () => turnTo(show, starts.slice(0, -1)), starts.length === 1),
        button("Older", "", () => turnTo(show, [...starts, page.next]), !hasOlder),
      ),
  );
}
