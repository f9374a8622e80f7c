// Signs as MetaMask does. Each line in is {key, typedData}, and each line out is {signature} or {error}.

import { createInterface } from "node:readline";
import { SignTypedDataVersion, signTypedData } from "@metamask/eth-sig-util";

for await (const line of createInterface({ input: process.stdin })) {
  try {
    const { key, typedData } = JSON.parse(line);
    const request = { privateKey: Buffer.from(key, "hex"), data: JSON.parse(typedData), version: SignTypedDataVersion.V4 };
    console.log(JSON.stringify({ signature: signTypedData(request) }));
  } catch (error) {
    console.log(JSON.stringify({ error: error.message }));
  }
}
