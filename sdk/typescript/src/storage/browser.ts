import type { MarkStorage } from "../marks.js";

/** `localStorage` is looked up at each use, since a browser that blocks it throws on sight. */
export const defaultStorage: MarkStorage = {
  getItem: (key) => localStorage.getItem(key),
  setItem: (key, value) => localStorage.setItem(key, value),
};
