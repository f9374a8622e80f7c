// A running sandbox, named by PAKT_PROFILE and PAKT_API_URL, and an API in front of it that can be made to lie.
import { readFileSync } from "node:fs";
import { generatePrivateKey, privateKeyToAccount } from "viem/accounts";
import { connect } from "../dist/index.js";

export const pins = JSON.parse(readFileSync(process.env.PAKT_PROFILE));
export const newKey = () => privateKeyToAccount(generatePrivateKey());

export async function atVenue(path, body) {
  const reply = await fetch(pins.hyperliquid_url + path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body,
  });
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

/** `lies[route]` gets the request and a way to ask the real API, and returns JSON or a Response. */
export function lyingApi(changes) {
  const lies = {};
  const calls = [];
  async function send(url, init) {
    const route = url.split("/v1/")[1];
    const request = JSON.parse(init.body);
    calls.push({ route, request, headers: init.headers });
    if (!lies[route]) return fetch(url, init);
    const ask = async (body = request) => (await fetch(url, { ...init, body: JSON.stringify(body) })).json();
    const answer = await lies[route](request, ask);
    return answer instanceof Response ? answer : Response.json(answer);
  }
  const items = new Map();
  const storage = { getItem: async (key) => items.get(key), setItem: async (key, value) => items.set(key, value) };
  return { lies, calls, options: { url: process.env.PAKT_API_URL, pins, fetch: send, storage, ...changes } };
}

export const fault = (status, code, retry) => Response.json({ error: { code, message: "made up", retry } }, { status });

/** Gives every later caller the answer that the first one got. */
export function replaying() {
  let first;
  return async (_, ask) => (first ??= await ask());
}

/** A funded owner with the balanced Pakt in force. */
export async function trader(changes) {
  const api = lyingApi(changes);
  const pakt = await connect(api.options);
  const owner = newKey();
  const proposer = newKey();
  const account = pakt.account({ owner: owner.address, label: "ts/Zürich" });
  const control = (method, ...args) => atVenue("/control", JSON.stringify({ method, args }));
  await control("fund", owner.address, "1000");
  await control("approve_agent", owner.address, await account.keyAddress());
  const review = await account.draft({ template: "balanced", proposer: proposer.address });
  const activated = await account.activate(review, owner);
  const [{ maxPrice }] = (await account.context({ assets: [0], marksOnly: true })).unverified.markets;
  const order = (sz) => account.order([{ asset: 0, isBuy: true, limitPx: maxPrice, sz }]);
  const buy = (sz) => account.propose(review.root, order(sz), proposer);
  return { ...api, pakt, owner, proposer, account, review, activated, order, buy };
}

export async function all(items) {
  const found = [];
  for await (const each of items) found.push(each);
  return found;
}

export async function caughtUp(pages) {
  const decisions = [];
  for await (const page of pages) {
    decisions.push(...page.decisions);
    if (page.caughtUp) return { decisions, cursor: page.cursor };
  }
}
