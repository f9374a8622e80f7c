// Exchanges the link for a session, polls the command's state, and carries the owner's answers to it.

import { chart } from "./chart.js";
import { tickAges } from "./dom.js";
import { timeline } from "./history.js";
import { orders, positions } from "./holdings.js";
import { limits } from "./limits.js";
import { STOPPED, controls, overview } from "./overview.js";
import * as request from "./request.js";
import { connect, explain, sign, wallets } from "./wallet.js";

const POLL_MS = 500;
// With no word from the command for this long, as after a night's sleep, the status is not known.
const SILENCE_MS = 4000;
const HOUR_MS = 3_600_000;
const SOURCES = { pakt: "The Pakt", limits: "The use of the limits", venue: "Hyperliquid", api_wallet: "The API wallet's state", equity: "Earlier equity", trail: "The list of decisions", fills: "The list of fills" };
const NOT_DONE = { disable: "The Pakt is NOT disabled", "revoke-agent": "The revocation is NOT confirmed", "approve-closing-key": "Nothing is closed" };

class Gone extends Error {
  message = "the pakt command that served this page has stopped";
}

let session = sessionStorage.getItem("session");
let state = null;
let heardMs = 0;
const local = { busy: false, problem: "", lost: "", undelivered: "", account: "", spareLink: "", revokeWith: null, days: "1", allPositions: false, allOrders: false };
let paging = { show: "all", starts: [0], page: null, problem: "" };

async function call(name, body = {}, secret = session) {
  const response = await fetch(`/api/${name}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${secret}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
  }).catch(() => Promise.reject(new Gone()));
  const reply = await response.json().catch(() => Promise.reject(new Gone()));
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

// What the owner does.

async function act(action) {
  change({ busy: true, problem: "" });
  try {
    await action();
  } catch (error) {
    local.problem = explain(error);
  }
  await refresh();
  change({ busy: false });
}

function change(fields) {
  Object.assign(local, fields);
  render();
}

const connectWallet = (index) => connect(wallets()[index].provider, (account) => change({ account }));

async function signStep(step, index) {
  const address = (await connectWallet(index)).find((each) => each.toLowerCase() === step.signer);
  // The request then says which account the wallet is on.
  if (!address) return;
  const prepare = async (chain_id) => (await call("prepare", { step: step.id, chain_id })).typed_data;
  const isPlainDisable = step.name === "disable" && state.errand !== "close";
  try {
    await call("sign", { step: step.id, signature: await sign(wallets()[index].provider, address, prepare) });
  } catch (error) {
    if (error instanceof Gone) local.undelivered = undelivered(step);
    throw new Error(NOT_DONE[step.name] ? `${NOT_DONE[step.name]}: ${explain(error)}` : explain(error));
  }
  if (isPlainDisable) local.revokeWith = index;
  scrollTo(0, 0);
}

function undelivered(step) {
  const remedy = { disable: state.commands.disable, "revoke-agent": state.commands.revoke, "approve-closing-key": state.commands.close }[step.name];
  const lost = "the pakt command stopped before it confirmed your signature";
  return remedy ? `${NOT_DONE[step.name]}, as far as this page knows: ${lost}. Run ${remedy}.` : `${lost}. Run it again.`;
}

const actions = {
  connect: (index) => act(() => connectWallet(index)),
  useAccount: () => act(() => call("connect", { address: local.account })),
  spareLink: () => act(async () => (local.spareLink = (await call("link")).link)),
  sign: (step, index) => act(() => signStep(step, index)),
  unlock: (step, passphrase) => act(() => call("unlock", { step: step.id, passphrase })),
  decline: (step) => act(() => call("decline", { step: step.id })),
  start(errand) {
    local.revokeWith = null;
    scrollTo(0, 0);
    return act(() => call("start", { errand }));
  },
};

// While released signatures live, the wallet that signed the disable is asked for the revocation at once.
function revokeIfUrgent() {
  if (local.revokeWith === null || local.busy || state?.step?.name !== "revoke-agent") return;
  const index = local.revokeWith;
  local.revokeWith = null;
  if (state.kept_signatures) actions.sign(state.step, index);
}

async function turnTo(show, starts) {
  const asked = (paging = { ...paging, show, starts });
  const answer = await call("history", { show, start: starts.at(-1) }).then(
    (page) => ({ page, problem: "" }),
    (error) => ({ page: null, problem: error.message }),
  );
  if (paging === asked) paging = { ...asked, ...answer };
  render();
}

// The first page follows new readings. An older one holds still while it is read.
let historyRead = "";
function followHistory() {
  const read = `${state.dashboard.trail.time_ms} ${state.dashboard.fills?.time_ms}`;
  if (read === historyRead || paging.starts.length > 1) return;
  historyRead = read;
  turnTo(paging.show, [0]);
}

// What is shown.

// Redraws a region only when what it shows has changed, and keeps open what the owner has unfolded.
const drawn = new Map();
function draw(id, view, ...shown) {
  const key = JSON.stringify(shown);
  if (drawn.get(id) === key) return;
  drawn.set(id, key);
  const region = document.getElementById(id);
  const unfolded = [...region.querySelectorAll("details[open] > summary")].map((each) => each.textContent);
  region.replaceChildren(...[view(...shown)].flat(Infinity).filter(Boolean));
  for (const summary of region.querySelectorAll("summary")) summary.parentNode.open = unfolded.includes(summary.textContent);
}

function requestView(asked, form) {
  if (!asked) return null;
  if (asked.step) return (asked.step.name === "unlock" ? request.unlock : request.signature)(asked.step, form, actions);
  return asked.wantsAddress ? request.connect(form, actions) : request.waiting(asked.doing);
}

function render() {
  const lost = local.lost && state?.dashboard ? `${local.lost}, so nothing here is up to date. To open the page again, run ${state.commands.page}.` : local.lost;
  draw("notices", request.notices, state?.outcomes ?? [], state?.ending ?? null, [local.undelivered, lost].filter(Boolean));
  if (!state) return;
  const { busy, problem, account, spareLink } = local;
  const form = { busy, problem, account, spareLink, mayChangeOwner: state.may_change_owner, wallets: wallets().map((each) => each.name) };
  const isAsking = !local.lost && state.ending === null && (state.step || state.errand || !state.dashboard);
  draw("badges", request.badges, state.environment, state.network);
  draw("request", requestView, isAsking && { step: state.step, wantsAddress: state.wants_address, doing: state.doing }, form);
  if (state.dashboard) renderDashboard(state.dashboard);
}

function renderDashboard(dashboard) {
  const silentMs = Date.now() - heardMs;
  const nowMs = state.now_ms + silentMs;
  const isCutOff = Boolean(local.lost) || silentMs > SILENCE_MS;
  const feed = (name) => {
    if (!dashboard[name]) return null;
    const { data, error, time_ms, fresh_for_ms } = dashboard[name];
    return { name, source: SOURCES[name], data, error, old: isCutOff || Boolean(error) || nowMs - time_ms > fresh_for_ms };
  };
  const [venue, used, equity] = [feed("venue"), feed("limits"), feed("equity")];
  const status = { now: isCutOff ? "unknown" : dashboard.status, last: dashboard.last_status, problem: dashboard.status_problem };
  const isStopped = STOPPED.includes(status.last);
  const summary = {
    status,
    accountFacts: dashboard.facts,
    pakt: feed("pakt"),
    venue,
    limits: used,
    apiWallet: feed("api_wallet"),
    kept: state.kept_signatures,
    today: nowMs - (nowMs % HOUR_MS),
    renew: state.commands.renew,
    // Stop and close already says what is open, and ends the signatures.
    canAct: !local.lost && state.errand !== "close",
  };
  draw("controls", (canAct, canClose) => canAct && controls(canClose, actions), !local.lost, Boolean(venue));
  draw("overview", (shown) => overview(shown, actions), summary);
  draw("limits", limits, used, isStopped);
  draw("positions", (...shown) => venue && positions(...shown, () => change({ allPositions: true })), venue, local.allPositions);
  draw("orders", (...shown) => venue && orders(...shown, () => change({ allOrders: true })), venue, local.allOrders);
  // The line ends at the venue's latest reading, and so is as old as that.
  const line = venue && { ...equity, name: "venue", data: venue.data && equity.data, old: venue.old, ...(venue.error && { source: venue.source, error: venue.error }) };
  const lossCaps = (!isStopped && !used.old && !venue?.old && !used.data?.unreadable && used.data?.loss_caps) || null;
  draw("chart", (...shown) => line && chart(...shown, (days) => change({ days })), line, lossCaps, local.days);
  draw("timeline", (...shown) => timeline(...shown, turnTo), feed("trail"), feed("fills"), paging);
  tickAges((name) => (name === "status" ? dashboard.status_ms : dashboard[name].time_ms), nowMs);
}

let asked = 0;
let answered = 0;
async function refresh() {
  const turn = ++asked;
  try {
    const reply = await call("state");
    // A slow reply must not bring back a request that has closed.
    if (turn < answered) return;
    answered = turn;
    state = reply;
    heardMs = Date.now();
    local.lost = "";
    if (state.dashboard) followHistory();
  } catch (error) {
    if (typeof state?.ending !== "string") local.lost = error.message;
  }
}

async function start() {
  const token = location.hash.slice(1);
  if (token) {
    history.replaceState(null, "", "/");
    try {
      ({ session } = await call("session", {}, token));
      sessionStorage.setItem("session", session);
    } catch (error) {
      return change({ lost: error.message });
    }
  }
  // Ages go on counting while a call hangs.
  setInterval(render, 1000);
  while (typeof state?.ending !== "string") {
    // Looking makes the command read the venue, so a hidden tab does not.
    if (!document.hidden || !state?.dashboard) await refresh();
    render();
    revokeIfUrgent();
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

// A new link pasted into this tab changes only the fragment.
addEventListener("hashchange", () => location.reload());
addEventListener("visibilitychange", render);
start();
