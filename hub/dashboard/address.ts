// The page and its filters live after the `#`, as in `#/stacks/shop/acme/eu` or `#/?phase=Stalled`.
import { useEffect, useState } from "preact/hooks";
import { takeTokenFromLink } from "./session.ts";

export interface Address {
  page: string;
  /** Of a stack or a set. */
  name: string;
  query: URLSearchParams;
}

function current(): Address {
  takeTokenFromLink();
  const [, page = "", name = "", query] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { page, name: decoded(name), query: new URLSearchParams(query) };
}

function decoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

export function useAddress(): Address {
  const [address, setAddress] = useState(current);
  useEffect(() => {
    const update = (): void => setAddress(current());
    addEventListener("hashchange", update);
    update();
    return () => removeEventListener("hashchange", update);
  }, []);
  return address;
}

/** Slashes stay, as in a stack's id. */
export function pathOf(page: string, name: string): string {
  return `${page}/${name.split("/").map(encodeURIComponent).join("/")}`;
}

export function stackLink(id: string): string {
  return `#/${pathOf("stacks", id)}`;
}

export function rolloutLink({ set, id }: { set: string; id?: number }): string {
  return `#/${pathOf("rollouts", set)}${id === undefined ? "" : `?id=${id}`}`;
}

export function fleetLink(filters: Record<string, string>): string {
  const query = new URLSearchParams(Object.entries(filters).filter(([, value]) => value !== "")).toString();
  return query === "" ? "#/" : `#/?${query}`;
}
