// The owner's browser wallet: EIP-1193, found through EIP-6963 or as window.ethereum.

const announced = new Map();
window.addEventListener("eip6963:announceProvider", ({ detail }) => {
  announced.set(detail.info.uuid, { name: String(detail.info.name), provider: detail.provider });
});
window.dispatchEvent(new Event("eip6963:requestProvider"));

export function wallets() {
  if (announced.size) return [...announced.values()];
  return window.ethereum ? [{ name: "your wallet", provider: window.ethereum }] : [];
}

// Calls `changed` with the wallet's account, now and whenever the owner switches it.
const followed = new WeakSet();
export async function connect(provider, changed) {
  const addresses = await provider.request({ method: "eth_requestAccounts" });
  if (!addresses.length) throw new Error("The wallet shared no account.");
  if (!followed.has(provider)) provider.on?.("accountsChanged", (now) => changed(now[0] ?? ""));
  followed.add(provider);
  changed(addresses[0]);
  return addresses;
}

// `prepare` takes the wallet's chain id, and gives the typed data.
export async function sign(provider, address, prepare) {
  const typedData = await prepare(Number(await provider.request({ method: "eth_chainId" })));
  return provider.request({ method: "eth_signTypedData_v4", params: [address, JSON.stringify(typedData)] });
}

export function explain(error) {
  return error?.code === 4001 ? "You rejected the request in your wallet." : String(error?.message ?? error);
}
