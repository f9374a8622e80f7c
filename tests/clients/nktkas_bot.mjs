// A bot's everyday loop in @nktkas/hyperliquid, over HTTP or the websocket.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { privateKeyToAccount } from "viem/accounts";
import WebSocket from "ws";

// What the library expects of Node 22, for Node 20.
globalThis.WebSocket ??= WebSocket;
globalThis.CloseEvent ??= class extends Event {
  constructor(type, { code, reason } = {}) {
    super(type);
    Object.assign(this, { code, reason });
  }
};
Promise.withResolvers ??= () => {
  const parts = {};
  parts.promise = new Promise((resolve, reject) => Object.assign(parts, { resolve, reject }));
  return parts;
};
const hl = await import("@nktkas/hyperliquid");

const { url, key, websocket } = JSON.parse(readFileSync(0, "utf8"));
const wallet = privateKeyToAccount(key);
const user = wallet.address;
const transport = websocket
  ? new hl.WebSocketTransport({ url: `${url.replace("http", "ws")}/ws` })
  : new hl.HttpTransport({ apiUrl: url, rpcUrl: url });
const exchange = new hl.ExchangeClient({ transport, wallet });
const info = new hl.InfoClient({ transport });

const streamed = Promise.withResolvers();
if (websocket) {
  const onFills = (event) => event.fills.length && streamed.resolve(event.fills);
  await new hl.SubscriptionClient({ transport }).userFills({ user }, onFills);
}
const a = (await info.meta()).universe.findIndex((market) => market.name === "BTC");
const limit = (b, p, s, tif, r = false) => ({ a, b, p, s, r, t: { limit: { tif } } });
const trigger = (tpsl, triggerPx, p, s) => ({ a, b: false, p, s, r: true, t: { trigger: { isMarket: true, triggerPx, tpsl } } });
const place = async (order) => (await exchange.order({ orders: [order], grouping: "na" })).response.data.statuses[0];

await exchange.updateLeverage({ asset: a, isCross: true, leverage: 3 });
const { oid } = (await place(limit(true, "59000", "0.001", "Gtc"))).resting;
await exchange.modify({ oid, order: limit(true, "59100", "0.001", "Gtc") });
const open = await info.openOrders({ user });
await exchange.cancel({ cancels: open.map((order) => ({ a, o: order.oid })) });

assert((await place(limit(true, "64800", "0.004", "FrontendMarket"))).filled);
await place(trigger("sl", "58000", "53360", "0.004"));
await place(trigger("tp", "63000", "57960", "0.002"));
const triggers = await info.frontendOpenOrders({ user });
const fills = await info.userFills({ user });
if (websocket) assert.equal((await streamed.promise)[0].oid, fills[0].oid);
const refusal = await place(limit(true, "59000", "0.1", "Gtc")).catch((error) => error);
assert(refusal instanceof hl.ApiRequestError, String(refusal));
assert((await place(limit(false, "57000", "0.004", "Ioc", true))).filled);

console.log(
  JSON.stringify({
    resting: open.map((order) => Number(order.limitPx)),
    triggers: triggers.map((order) => [Number(order.triggerPx), Number(order.sz)]),
    fills: fills.map((fill) => Number(fill.sz)),
    refusal: refusal.message,
  }),
);
if (websocket) await transport.close();
