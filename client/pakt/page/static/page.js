// Exchanges the link for a session, polls the command's state, and carries signatures to it.

import * as views from "./views.js";
import { accounts, explain, sign, wallets } from "./wallet.js";

const POLL_MS = 500;
const GONE = "The pakt command that served this page has stopped, so nothing here is up to date.";
let session = sessionStorage.getItem("session");
let state = null;
const local = { disabling: false, busy: false, problem: "", lost: "", revokeWith: null };

async function call(name, body = {}, secret = session) {
  const response = await fetch(`/api/${name}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${secret}`, "Content-Type": "application/json" },
    body: JSON.stringify(body),
  }).catch(() => Promise.reject(new Error(GONE)));
  const reply = await response.json();
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

// Redraws a region only when what it shows has changed, which keeps focus and selections.
const drawn = new Map();
function draw(id, view, ...shown) {
  const key = JSON.stringify(shown);
  if (drawn.get(id) === key) return;
  drawn.set(id, key);
  document.getElementById(id).replaceChildren(...[view(...shown)].flat().filter(Boolean));
}

async function act(action) {
  Object.assign(local, { busy: true, problem: "" });
  render();
  try {
    await action();
  } catch (error) {
    local.problem = explain(error);
  }
  await refresh();
  local.busy = false;
  render();
}

function providerAt(index) {
  const wallet = wallets()[index];
  if (!wallet) throw new Error("This browser has no wallet. Install one, or run the command with --typed-data DIR.");
  return wallet.provider;
}

const actions = {
  connect: (index) => act(async () => call("connect", { address: (await accounts(providerAt(index)))[0] })),
  sign: (step, index) =>
    act(async () => {
      const prepare = async (chain_id) => (await call("prepare", { step: step.id, chain_id })).typed_data;
      await call("sign", { step: step.id, signature: await sign(providerAt(index), step.signer, prepare) });
      local.disabling = false;
      if (step.name === "disable") local.revokeWith = index;
      scrollTo(0, 0);
    }),
  decline: (step) =>
    act(async () => {
      if (local.disabling) local.disabling = false;
      else await call("decline", { step: step.id });
    }),
  disable() {
    Object.assign(local, { disabling: true, problem: "" });
    render();
    scrollTo(0, 0);
  },
};

// While released signatures live, the wallet that signed the disable is asked for the revocation at once.
function revokeIfUrgent() {
  if (local.revokeWith === null || local.busy || state?.step?.name !== "revoke-agent") return;
  const index = local.revokeWith;
  local.revokeWith = null;
  if (state.aftermath?.signatures_live) actions.sign(state.step, index);
}

function render() {
  const stillLive = state?.dashboard?.status === "active" ? [] : (state?.aftermath?.still_live ?? []);
  draw("notices", views.notices, state?.outcomes ?? [], stillLive, state?.ending ?? null, local.lost);
  if (!state) return;
  const { dashboard } = state;
  const step = local.lost ? null : local.disabling ? state.disable : state.step;
  const form = { busy: local.busy, problem: local.problem, wallets: wallets().map((each) => each.name) };
  const waiting = !dashboard && !local.lost && state.ending === null;
  draw("badges", views.badges, state.environment, state.network);
  draw("controls", (shown) => shown && views.disableButton(actions), Boolean(state.disable && !local.lost));
  draw("request", (...shown) => views.request(...shown, actions), step, waiting && state.wants_address, waiting, form);
  if (!dashboard) return;
  const status = local.lost ? "unknown" : dashboard.status;
  draw("overview", views.overview, status, dashboard.facts, dashboard.pakt.data, dashboard.venue?.data?.account);
  draw("positions", views.positions, fresh(dashboard.venue));
  draw("limits", views.limits, fresh(dashboard.pakt), status);
  draw("timeline", views.timeline, fresh(dashboard.timeline));
}

// A feed's time matters only once it has failed.
function fresh(feed) {
  return feed && { ...feed, time_ms: feed.error && feed.time_ms };
}

let asked = 0;
let answered = 0;
async function refresh() {
  const turn = ++asked;
  try {
    const reply = await call("state");
    // A slow reply must not bring back a request that has closed.
    if (turn > answered) [state, answered, local.lost] = [reply, turn, ""];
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
      local.lost = error.message;
      return render();
    }
  }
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
start();
