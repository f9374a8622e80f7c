// The owner's part in noticing a rollback: the witness is reminded of their disable, whatever the host does.
import { create, fromJsonString, toJsonString } from "@bufbuild/protobuf";
import { bytesToHex } from "@noble/hashes/utils";
import { equal } from "./bytes.js";
import { type Mark, MarkListSchema } from "./generated/pakt/v1/mark_pb.js";

/** `localStorage` fits, and so does anything asynchronous. */
export type MarkStorage = {
  getItem(key: string): string | null | undefined | Promise<string | null | undefined>;
  setItem(key: string, value: string): unknown;
};

const MAX_MARKS = 8;

// Two disables at once must not each overwrite the other's mark.
let lastWrite: Promise<unknown> = Promise.resolve();

/** The latest mark of each of a witness's last few writers. A storage that fails stops nothing. */
export class KeptMarks {
  readonly #storage: MarkStorage;
  readonly #key: string;

  constructor(storage: MarkStorage, witnessKey: Uint8Array) {
    this.#storage = storage;
    this.#key = `pakt-marks-1-${bytesToHex(witnessKey)}`;
  }

  async read(): Promise<Mark[]> {
    try {
      return fromJsonString(MarkListSchema, (await this.#storage.getItem(this.#key)) ?? "{}").marks;
    } catch {
      return [];
    }
  }

  /** Whether they were stored. */
  keep(marks: Mark[]): Promise<boolean> {
    const written = lastWrite
      .then(() => this.#merge(marks))
      .then(
        () => true,
        () => false,
      );
    lastWrite = written;
    return written;
  }

  async #merge(marks: Mark[]): Promise<void> {
    let kept = await this.read();
    for (const mark of marks) {
      const held = kept.find(({ writer }) => equal(writer, mark.writer));
      if (!held || held.number < mark.number) kept = [...kept.filter((each) => each !== held), mark];
    }
    const list = create(MarkListSchema, { marks: kept.slice(-MAX_MARKS) });
    await this.#storage.setItem(this.#key, toJsonString(MarkListSchema, list));
  }
}
