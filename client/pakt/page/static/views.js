// State to DOM. Every string becomes a text node: nothing here parses HTML.

function el(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.flat().filter(Boolean));
  return node;
}

function button(label, className, onclick, disabled = false) {
  return Object.assign(el("button", className, label), { type: "button", onclick, disabled });
}

const notice = (tone, text) => el("p", `notice ${tone}`, text);
const pill = (tone, text) => el("span", `pill ${tone}`, text);
const empty = (text) => el("p", "empty", text);
const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const words = (name) => capital(name.replaceAll("_", " "));
const when = (ms) => new Date(ms).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });
const price = (text) => Number(text).toLocaleString("en-US", { maximumSignificantDigits: 6 });
const usd = (text, signDisplay = "auto") =>
  Number(text).toLocaleString("en-US", { style: "currency", currency: "USD", signDisplay });

// Sets addresses, keys and hashes apart, in full.
const withHex = (text) => text.split(/((?:0x)?[0-9a-f]{40,})/).map((part, at) => (at % 2 ? el("code", "", part) : part));

function facts(entries) {
  const fact = ([name, text]) => el("div", "", el("dt", "", name), el("dd", "", withHex(text)));
  return el("dl", "", Object.entries(entries).map(fact));
}

export function badges(environment, network) {
  const simulated = environment === "simulated";
  return [pill(simulated ? "warn" : "good", simulated ? "Simulated enclave" : "Intel SGX"), pill("", capital(network))];
}

export const disableButton = (actions) => button("Disable", "danger", actions.disable);

export function notices(outcomes, stillLive, ending, lost) {
  return [
    ...outcomes.map((text) => notice("good", text)),
    ...stillLive.map((text) => notice("warn", text)),
    ending === "" && el("section", "card centred", el("h1", "", "All done"), empty("Close this tab, and go back to the terminal.")),
    ending && notice("error", capital(ending)),
    lost && notice("error", capital(lost)),
  ];
}

// One button for each wallet that the browser has.
function walletButtons(verb, className, form, choose) {
  const names = form.wallets.length > 1 ? form.wallets : ["your wallet"];
  return names.map((name, index) => button(`${verb} ${name}`, className, () => choose(index), form.busy));
}

function footer(form, ...buttons) {
  const problem = form.problem && Object.assign(notice("error", capital(form.problem)), { role: "alert" });
  return el("div", "foot", problem, el("div", "actions", form.busy && el("span", "muted", "Waiting for your wallet…"), ...buttons));
}

export function request(step, wantsAddress, waiting, form, actions) {
  if (wantsAddress) {
    return el(
      "section",
      "card request",
      el("h1", "", "Connect your wallet"),
      el("p", "lead", "Its address becomes the owner: the only one that can set limits or disable them. Connecting signs nothing."),
      footer(form, walletButtons("Connect", "primary", form, actions.connect)),
    );
  }
  if (!step) return waiting && el("section", "card centred", empty("Preparing the next step…"));
  const section = ({ heading, tone, lines }) =>
    el("div", tone, el("h2", "", heading), el("ul", "", lines.map((line) => el("li", "", withHex(line)))));
  const tone = ["disable", "revoke-agent", "export-key"].includes(step.name) ? "danger" : "primary";
  return el(
    "section",
    "card request",
    el("p", "eyebrow", "Signature requested"),
    el("h1", "", step.title),
    el("p", "lead", step.summary),
    step.warnings.map((text) => notice("warn", text)),
    step.sections.length > 0 && el("div", "review", step.sections.map(section)),
    facts(step.facts),
    footer(
      form,
      button("Not now", "", () => actions.decline(step), form.busy),
      walletButtons("Sign with", tone, form, (index) => actions.sign(step, index)),
    ),
  );
}

const STATUSES = {
  loading: ["", "Loading", "Verifying the enclave…"],
  active: ["good", "Active", "Your agent trades within the limits below."],
  disabled: ["bad", "Disabled", "The witness has voided every Pakt signed before your disable."],
  inactive: ["warn", "No active Pakt", "The witness confirms that no Pakt is in force."],
  expired: ["warn", "Expired", "The Pakt's time is up."],
  unknown: ["warn", "Unknown", "The Pakt cannot be read, so it may be active. Disable does not need the host."],
};

export function overview(status, accountFacts, pakt, account) {
  const [tone, label, meaning] = STATUSES[status];
  const active = status !== "disabled" && pakt?.active;
  const figure = (name, value) => el("div", "figure", el("span", "muted", name), el("strong", "", usd(value)));
  return el(
    "section",
    "card",
    el(
      "div",
      "summary",
      el("div", "", el("h1", `status ${tone}`, label), el("p", "muted", meaning)),
      account && el("div", "figures", figure("Equity", account.equity_usd), figure("Exposure", account.exposure_usd), figure("Free margin", account.available_margin_usd)),
    ),
    [...(pakt?.warnings ?? []), ...(account?.notes ?? [])].map((text) => notice("warn", text)),
    facts({ ...(active && { "Pakt root": active.root, "Who may propose": active.proposer }), ...accountFacts }),
  );
}

function panel(title, feed, body) {
  const age = feed.time_ms ? ` This is how it stood on ${when(feed.time_ms)}.` : "";
  return el(
    "section",
    "card",
    el("h2", "", title),
    feed.error && el("details", "notice warn", el("summary", "", `This cannot be read just now.${age}`), el("p", "", capital(feed.error))),
    feed.data ? body(feed.data) : !feed.error && empty("Loading…"),
  );
}

function stopOf(position) {
  const stops = position.triggers.filter((each) => each.kind === "stop_loss").map((each) => price(each.trigger_price));
  if (position.covered_by_stop) return stops.join(", ");
  return pill("warn", stops.length ? "Not covered" : "None");
}

export function positions(feed) {
  const headings = ["Market", "Value", "Entry", "Mark", "PnL", "Liquidation", "Stop"];
  const row = (each) =>
    el(
      "tr",
      "",
      el("td", "", el("strong", "", each.market), el("div", "muted", `${capital(each.side)} ${each.size}`)),
      [usd(each.size_usd), price(each.entry_price), price(each.mark)].map((text) => el("td", "", text)),
      el("td", ["loss", "", "gain"][Math.sign(each.unrealized_pnl_usd) + 1], usd(each.unrealized_pnl_usd, "exceptZero")),
      el("td", "", each.liquidation_price ? price(each.liquidation_price) : "None"),
      el("td", "", stopOf(each)),
    );
  const table = (rows) =>
    el("table", "", el("thead", "", el("tr", "", headings.map((text) => el("th", "", text)))), el("tbody", "", rows.map(row)));
  return feed && panel("Positions", feed, (data) => (data.positions.length ? el("div", "scroll", table(data.positions)) : empty("No open positions.")));
}

export function limits(feed, status) {
  const gauge = ({ kind, limit, used_bps: used, message }) => {
    // Each order is measured alone, so nothing accumulates.
    if (kind === "trade_size_cap") {
      const scope = message.match(/\$0(.*?), and/)?.[1] ?? "";
      return el("li", "split", el("strong", "", words(kind) + scope), el("span", "", `${usd(limit / 1e6)} an order`));
    }
    const bar = Object.assign(el("progress", used >= 10000 ? "bad" : used >= 8000 ? "warn" : ""), { max: 10000, value: used });
    bar.ariaLabel = words(kind);
    const heading = el("div", "split", el("strong", "", words(kind)), el("span", "", `${Math.floor(used / 100)}%`));
    return el("li", "", heading, bar, el("p", "muted", capital(message)));
  };
  return panel("Limits in use", feed, ({ active }) => {
    if (!active || status === "disabled") return empty("No Pakt is in force.");
    if (!active.headroom.length) return empty("None of this Pakt's limits fills up.");
    const pending = "Recently signed orders count on top of your positions until their signatures expire.";
    return [el("ul", "gauges", active.headroom.map(gauge)), active.live_reservations > 0 && empty(pending)];
  });
}

const DECISION_TONES = { refused: "bad", witnessed: "warn" };

export function timeline(feed) {
  const reported = (note) => {
    const text = [note.reason, note.result].filter(Boolean).join("\n");
    return el("blockquote", "", el("span", "muted", "Reported, not verified"), el("bdi", "", text || note.event));
  };
  const entry = (event) =>
    el(
      "li",
      "",
      pill(DECISION_TONES[event.decision] ?? "good", capital(event.decision)),
      el(
        "div",
        "",
        el("div", "split", el("strong", "", capital(event.action)), el("time", "muted", when(event.time_ms))),
        event.refusal && el("p", "", capital(event.refusal)),
        event.reported.map(reported),
      ),
    );
  return panel("Timeline", feed, (events) => (events.length ? el("ol", "events", events.map(entry)) : empty("Your agent has proposed nothing yet.")));
}
