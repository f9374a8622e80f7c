// The provider's backend, for a sandbox: it serves the page and its pins, and stands between it and the simulated venue.
import { readFile } from "node:fs/promises";
import { createServer, type IncomingMessage } from "node:http";
import { extname } from "node:path";
import { text } from "node:stream/consumers";
import { parseArgs } from "node:util";
import type { Pins } from "pakt-sdk";

const USAGE = "usage: npm start -- PROFILE API_URL [--port 5173], with the profile and api_url of `pakt sandbox --api`";
// The rest of a sandbox's profile holds private keys.
const PINS: (keyof Pins)[] = [
  "environment",
  "mrenclave",
  "witness_key",
  "attestor_key",
  "state_source_id",
  "governance",
  "deployment_id",
  "simulated_root",
  "allow_tcb",
];
const TYPES: Record<string, string> = { ".html": "text/html", ".css": "text/css", ".js": "text/javascript" };
const MAX_BODY_BYTES = 65_536;

type Reply = { status: number; type: string; body: string };
type Profile = Pins & { hyperliquid_url: string };

const refusal = (status: number, body: string): Reply => ({ status, type: "text/plain", body });

async function post(url: string, body: string): Promise<Reply> {
  const reply = await fetch(url, { method: "POST", headers: { "Content-Type": "application/json" }, body });
  return { status: reply.status, type: "application/json", body: await reply.text() };
}

/** Stands in for the owner's deposit and their approveAgent action at the venue. */
async function fund(venueUrl: string, body: string): Promise<Reply> {
  const { owner, key, depositUsd } = JSON.parse(body);
  const control = (method: string, ...args: unknown[]) => post(`${venueUrl}/control`, JSON.stringify({ method, args }));
  const funded = await control("fund", owner, depositUsd);
  return funded.status === 200 ? control("approve_agent", owner, key) : funded;
}

async function file(name: string): Promise<Reply> {
  const type = /^[\w-]+\.\w+$/.test(name) && TYPES[extname(name)];
  const folder = name.endsWith(".js") ? "./public/" : "../public/";
  const body = type && (await readFile(new URL(folder + name, import.meta.url), "utf8").catch(() => ""));
  return type && body ? { status: 200, type, body } : refusal(404, "not found");
}

async function answer(request: IncomingMessage, origin: string, profile: Profile, apiUrl: string): Promise<Reply> {
  const { method, url = "/", headers } = request;
  if (`http://${headers.host}` !== origin) return refusal(403, `open ${origin}`);
  if (method === "GET" && url === "/config") {
    const pins = Object.fromEntries(PINS.map((name) => [name, profile[name]]));
    return { status: 200, type: "application/json", body: JSON.stringify({ url: apiUrl, pins }) };
  }
  if (method === "GET") return file(url.slice(1) || "index.html");
  if (headers.origin !== origin) return refusal(403, "only the page itself may post");
  if (!(Number(headers["content-length"]) <= MAX_BODY_BYTES)) return refusal(413, "too large");
  if (url === "/fund") return fund(profile.hyperliquid_url, await text(request));
  if (url === "/exchange") return post(`${profile.hyperliquid_url}/exchange`, await text(request));
  return refusal(404, "not found");
}

async function main() {
  const { values, positionals } = parseArgs({ allowPositionals: true, options: { port: { type: "string" } } });
  const [profilePath, apiUrl] = positionals;
  if (positionals.length !== 2 || !URL.canParse(apiUrl)) throw new Error(USAGE);
  // TextDecoder drops a byte-order mark.
  const profile: Profile = JSON.parse(new TextDecoder().decode(await readFile(profilePath)));
  if (profile.environment !== "simulated")
    throw new Error("this example funds a throwaway owner, so it needs a sandbox");

  const port = Number(values.port ?? 5173);
  const origin = `http://127.0.0.1:${port}`;
  const policy = `default-src 'self'; connect-src 'self' ${new URL(apiUrl).origin}; frame-ancestors 'none'`;
  const server = createServer(async (request, response) => {
    const reply = await answer(request, origin, profile, apiUrl).catch((error) => refusal(500, error.message));
    response.writeHead(reply.status, {
      "Content-Type": `${reply.type}; charset=utf-8`,
      "Content-Security-Policy": policy,
    });
    response.end(reply.body);
  });
  await new Promise<void>((resolve, reject) => server.once("error", reject).listen(port, "127.0.0.1", resolve));
  console.log(`Open ${origin}`);
}

await main().catch((error: Error) => {
  console.error(error.message);
  process.exitCode = 1;
});
