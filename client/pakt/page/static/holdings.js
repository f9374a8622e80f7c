// Positions and resting orders, as the venue gives them.

import { button, capital, el, empty, panel, pill, price, usd } from "./dom.js";

const FIRST_ROWS = 4;
const KINDS = { limit: "Limit", stop_loss: "Stop", take_profit: "Take-profit", other: "Other" };

// On a narrow screen each row becomes a block, whose cells carry their own headings.
function table(headings, rows, isWhole, showAll) {
  const cell = (content, at) => {
    const node = el("td", "", content);
    if (at) node.dataset.label = headings[at];
    return node;
  };
  const shown = isWhole ? rows : rows.slice(0, FIRST_ROWS);
  return [
    el("table", "", el("thead", "", el("tr", "", headings.map((text) => el("th", "", text)))), el("tbody", "", shown.map((row) => el("tr", "", row.map(cell))))),
    shown.length < rows.length && button(`Show all ${rows.length}`, "more", showAll),
  ];
}

const named = (market, detail) => [el("strong", "", market), " ", el("span", "muted below", detail)];

function triggerPrices(position, kind) {
  const prices = position.triggers.filter((each) => each.kind === kind).map((each) => price(each.trigger_price));
  return prices.map((text) => el("span", "below", text));
}

function positionRow(each) {
  const stops = triggerPrices(each, "stop_loss");
  const takeProfits = triggerPrices(each, "take_profit");
  const margin = each.margin_mode === "isolated" ? `Isolated, ${usd(each.margin_used_usd)} margin` : "Cross";
  return [
    [named(each.market, `${capital(each.side)} ${each.size}`), " ", el("span", "muted below", `${each.leverage}× ${margin}`)],
    usd(each.size_usd),
    price(each.entry_price),
    price(each.mark),
    el("span", ["loss", "", "gain"][Math.sign(each.unrealized_pnl_usd) + 1], usd(each.unrealized_pnl_usd, "exceptZero")),
    each.liquidation_price ? price(each.liquidation_price) : "None",
    [stops, !each.covered_by_stop && pill("warn", stops.length ? "Not covered" : "None")],
    takeProfits.length ? takeProfits : "None",
  ];
}

function orderRow(each) {
  const notes = [each.reduce_only ? "Only reduces" : "Can open", each.waits_for && "once its entry fills"];
  const at = each.trigger_price ?? each.limit_price;
  return [named(each.market, `${capital(each.side)} ${each.size ?? "the whole position"}`), KINDS[each.kind], at ? price(at) : "Not set", notes.filter(Boolean).join(", ")];
}

export function positions(feed, isWhole, showAll) {
  const headings = ["Market", "Value", "Entry", "Mark", "PnL", "Liquidation", "Stop", "Take-profit"];
  return panel("Positions", feed, (data) => {
    const largestFirst = [...data.positions].sort((a, b) => b.size_usd - a.size_usd);
    return largestFirst.length ? table(headings, largestFirst.map(positionRow), isWhole, showAll) : empty("No open positions.");
  });
}

export function orders(feed, isWhole, showAll) {
  const headings = ["Market", "Type", "Price", "Effect"];
  return panel("Resting orders", feed, (data) =>
    data.orders.length ? table(headings, data.orders.map(orderRow), isWhole, showAll) : empty("None, apart from the stops and take-profits of positions."),
  );
}
