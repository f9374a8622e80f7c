// Equity over time, above the levels at which the loss caps refuse opens.

import { choice, el, empty, panel, usd } from "./dom.js";

const RANGES = { 1: "24 hours", 7: "7 days", Infinity: "All" };
const DAY_MS = 86_400_000;
const [WIDTH, HEIGHT] = [1000, 200];

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// A few round numbers of dollars, highest first.
function ticksAround(least, most) {
  const rough = Math.max((most - least) / 4, 1);
  const step = [1, 2, 5, 10].map((each) => each * 10 ** Math.floor(Math.log10(rough))).find((each) => each >= rough);
  const [first, last] = [Math.ceil(least / step) - 1, Math.floor(most / step) + 1];
  return Array.from({ length: last - first + 1 }, (_, at) => (last - at) * step);
}

function plot(points, floors) {
  const [firstMs, lastMs] = [points[0][0], points.at(-1)[0]];
  const values = [...points.map(([, value]) => value), ...floors.map((floor) => floor.usd)];
  const ticks = ticksAround(Math.min(...values), Math.max(...values));
  const [low, high] = [ticks.at(-1), ticks[0]];
  const x = (ms) => ((ms - firstMs) / (lastMs - firstMs || 1)) * WIDTH;
  const y = (value) => ((high - value) / (high - low)) * HEIGHT;
  // A single reading is drawn as a level line.
  const line = [...points.map(([ms, value]) => `${x(ms)},${y(value)}`), `${WIDTH},${y(points.at(-1)[1])}`].join(" ");
  const level = (className, value) => svg("line", { class: className, x1: 0, x2: WIDTH, y1: y(value), y2: y(value) });
  const time = (ms) => el("span", "", new Date(ms).toLocaleString(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" }));
  const picture = svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": `Equity went from ${usd(points[0][1])} to ${usd(points.at(-1)[1])}` },
    ...ticks.map((value) => level("grid", value)),
    ...floors.map((floor, at) => level(`floor floor-${at}`, floor.usd)),
    svg("polyline", { class: "equity", points: line }),
  );
  const tick = (value) => el("span", "", usd(value).slice(0, -3));
  return el("div", "chart muted", el("div", "ticks", ticks.map(tick)), picture, el("div", "split times", time(firstMs), time(lastMs)));
}

// `lossCaps` is null when they cannot be placed: the host's word on them, or the equity, is missing or old.
export function chart(feed, lossCaps, days, choose) {
  return panel("Equity", feed, (all) => {
    if (!all.length) return empty("Nothing has been read yet.");
    const [lastMs, equity] = all.at(-1);
    const points = all.filter(([ms]) => lastMs - ms <= days * DAY_MS);
    const floors = (lossCaps ?? []).map((cap) => ({ ...cap, usd: equity - cap.room_usd }));
    const distance = (room) => (room > 0 ? `${usd(room)} away` : "reached");
    const key = (floor, at) => el("li", `floor-${at}`, `${floor.name}: opens stop at ${usd(floor.usd)}, ${distance(floor.room_usd)}`);
    return [
      plot(points, floors),
      el(
        "div",
        "split key",
        el("ul", "", el("li", "equity", `Equity that the Pakt can trade: ${usd(equity)}`), floors.map(key), lossCaps?.length === 0 && el("li", "muted", "This Pakt has no loss cap.")),
        choice("Period", RANGES, days, choose),
      ),
    ];
  });
}
