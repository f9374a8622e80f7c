// The account's status and main figures, and what is left to do once the agent is stopped.

import { age, button, counted, day, el, facts, fold, freshness, notice, trouble, usd, when } from "./dom.js";

const EXPIRY_WARNING_MS = 14 * 86_400_000;
export const STOPPED = ["disabled", "inactive", "expired"];
// Tone, heading, meaning, and the word for it once it is out of date.
const STATUSES = {
  loading: ["", "Loading", "Verifying the enclave…"],
  checking: ["", "Checking", "A Pakt is in force. Checking that your agent can trade…", "active"],
  active: ["good", "Active", "Your agent trades within the limits below.", "active"],
  capped: ["warn", "At its loss cap", "The Pakt is in force and refuses every open. Your agent can still close.", "active"],
  unconfirmed: ["warn", "Not fully known", "The Pakt is in force, but not all that an order depends on can be read, so your agent may be unable to trade.", "active"],
  blocked: ["bad", "Cannot trade", "The Pakt is in force, but Hyperliquid does not accept its API wallet, so your agent can neither open nor close.", "active"],
  disabled: ["bad", "Disabled", "The enclave signs nothing more for this account.", "disabled"],
  inactive: ["warn", "No active Pakt", "The witness confirms that no Pakt is in force.", "with no Pakt"],
  expired: ["warn", "Expired", "The Pakt's time is up.", "expired"],
};

export function controls(canClose, actions) {
  return [button("Disable", canClose ? "" : "danger", () => actions.start("disable")), canClose && button("Stop and close", "danger", () => actions.start("close"))];
}

function heading({ now, last }) {
  const lastSeen = STATUSES[last][3];
  const doubt = STOPPED.includes(last)
    ? "This cannot be checked now. If you have activated a Pakt since, your agent may be trading."
    : "This cannot be checked now, so your agent may be trading. Stopping it does not need the host.";
  const unknown = ["warn", lastSeen ? `Last seen ${lastSeen}` : "Unknown", doubt];
  const [tone, label, meaning] = now === "unknown" ? unknown : STATUSES[now];
  const confirmed = lastSeen && el("p", "muted", "Confirmed by the witness ", age("status"));
  return el("div", "state", el("h1", `status ${tone}`, label), el("p", "", meaning), confirmed);
}

function figures(feed, entries) {
  const figure = ([name, text]) => el("div", "figure", el("span", "muted", name), el("strong", "", text));
  return el("div", "reading", el("div", feed.old ? "figures old" : "figures", Object.entries(entries).map(figure)), freshness(feed));
}

function apiWalletState({ approved, works, name, until_ms }) {
  if (!approved) return "Not approved at Hyperliquid: revoked, replaced or expired";
  if (!works) return `Expired on ${day(until_ms)}`;
  return ["Approved", name && `as ${name}`, until_ms && `until ${day(until_ms)}`].filter(Boolean).join(" ");
}

function apiWalletAdvice(status, apiWallet, today, renew) {
  if (status.now === "blocked") return notice("error", `For a new API wallet under the same limits, run ${renew}.`);
  const untilMs = apiWallet?.data?.works && apiWallet.data.until_ms;
  return untilMs && untilMs - today < EXPIRY_WARNING_MS && notice("warn", `The API wallet expires on ${day(untilMs)}. To replace it, run ${renew}.`);
}

function stillOpen(venue, actions) {
  const close = button("Close what is open", "danger", () => actions.start("close"));
  if (!venue.data) return venue.error && notice("warn", "Positions and orders may still be open, and your agent can no longer close them.", close);
  // What is open in other markets is the owner's own.
  const isAgents = (each) => venue.data.markets?.includes(each.market) ?? true;
  const positions = venue.data.positions.filter(isAgents);
  const orders = venue.data.orders.filter(isAgents);
  const orderCount = orders.length + positions.flatMap((each) => each.triggers).length;
  const open = [positions.length && counted(positions.length, "position"), orderCount && counted(orderCount, "order")].filter(Boolean);
  return open.length > 0 && notice("warn", `Still open: ${open.join(" and ")}, which your agent can no longer manage.`, close);
}

function stillSigned(apiWallet, kept, actions) {
  if (apiWallet?.data && !apiWallet.data.works) return null;
  const until = kept?.until_ms ? `until ${when(kept.until_ms)}` : "at any time, until you use up their nonces with the backup";
  const live = kept ? `Whoever kept signatures can still submit them ${until}.` : "";
  if (!apiWallet) return live && notice("warn", live);
  const state = apiWallet.data ? "is still approved" : "may still be approved";
  const revoke = button("Revoke the API wallet", "", () => actions.start("revoke"));
  return notice("warn", `${live} The API wallet ${state}. Revoking it ends all that it has signed. Keep it only to activate again.`.trim(), revoke);
}

export function overview({ status, accountFacts, pakt, venue, limits, apiWallet, kept, today, renew, canAct }, actions) {
  const account = venue?.data?.account;
  const wallet = limits.data?.wallet;
  const isStopped = STOPPED.includes(status.last) || status.now === "blocked";
  const shown = {
    ...(pakt.data?.sub_account && { "Sub-account": pakt.data.sub_account }),
    ...(apiWallet?.data && { "API wallet": [apiWalletState(apiWallet.data), " ", freshness(apiWallet)] }),
    ...wallet?.facts,
  };
  return el(
    "section",
    "card",
    el(
      "div",
      "summary",
      heading(status),
      account && figures(venue, { Equity: usd(account.equity_usd), Exposure: usd(account.exposure_usd), "Free margin": usd(account.available_margin_usd) }),
      wallet && figures(limits, wallet.figures),
    ),
    trouble({ source: "The Pakt", error: status.problem }),
    apiWallet && trouble(apiWallet),
    apiWalletAdvice(status, apiWallet, today, renew),
    isStopped && canAct && [venue && stillOpen(venue, actions), stillSigned(apiWallet, kept, actions)],
    [...(pakt.data?.warnings ?? []), ...(account?.notes ?? [])].map((text) => notice("warn", text)),
    Object.keys(shown).length > 0 && facts(shown),
    fold("Keys and identifiers", facts({ ...pakt.data?.facts, ...accountFacts })),
  );
}
