import { mkdir, readFile, rename, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import type { MarkStorage } from "../marks.js";

const directory = () => join(process.env.XDG_STATE_HOME || join(homedir(), ".local", "state"), "pakt");

/** One file for each key, beside the Python client's state. */
export const defaultStorage: MarkStorage = {
  getItem: (key) => readFile(join(directory(), key), "utf8"),
  async setItem(key, value) {
    await mkdir(directory(), { recursive: true, mode: 0o700 });
    const unfinished = join(directory(), `${key}.${crypto.randomUUID()}`);
    await writeFile(unfinished, value, { mode: 0o600, flush: true });
    await rename(unfinished, join(directory(), key));
  },
};
