import type { Notice } from "../../lib/model/notice.ts";
import { clip, countOf } from "../../lib/model/text.ts";
import { customers } from "../store/collections.ts";
import { isPlanned } from "../store/fleet-changes.ts";
import { customerMarks, isAwaited, welcomed } from "../store/notices.ts";
import { stacks } from "../store/stacks.ts";
import type { Store } from "../store/store.ts";
import type { Transaction } from "../store/transaction.ts";

/** The rest wait for the next look. */
const MARKS_PER_LOOK = 2000;

/** A customer is announced once, when each of its stacks has been healthy. */
export async function customerNews(store: Store, transaction: Transaction): Promise<Notice[]> {
  const marks = (await store.keys(customerMarks)).slice(0, MARKS_PER_LOOK);
  if (marks.length === 0) return [];
  const marksByName = Map.groupBy(marks, (key) => key.slice(0, key.indexOf("/")));
  const records = await store.getMany(customers, [...marksByName.keys()]);
  const planned = new Map<number, boolean>();
  const ready: string[] = [];
  for (const [marked, own] of marksByName) {
    const customer = (records.get(marked) ?? (await store.find(customers, "alias", { is: marked }, 1))[0])?.value;
    if (customer) {
      const { name, born, aliases = [], deployedAs = name } = customer;
      if (!planned.has(born)) planned.set(born, await isPlanned(store, born));
      // It may have stacks to come.
      if (!planned.get(born)) continue;
      const earlier = await store.getMany(welcomed, [name, deployedAs, ...aliases]);
      const isNew = ![...earlier.values()].some(({ value }) => value === born);
      if (isNew && !ready.includes(name) && (await isReady(store, name))) {
        ready.push(name);
        transaction.overwrite(welcomed, name, born);
      }
    } else {
      transaction.discard(welcomed, marked);
    }
    for (const key of own) transaction.discard(customerMarks, key);
  }
  if (ready.length === 0) return [];
  const text = `${countOf(ready.length, "new customer")} ready: ${clip(ready.join(", "), 500)}.`;
  const page = ready.length === 1 ? `#/?customer=${ready.join()}` : "#/";
  return [{ type: "customers.ready", text, page, data: { customers: ready } }];
}

async function isReady(store: Store, customer: string): Promise<boolean> {
  const own = (await store.find(stacks, "customer", { is: customer })).map(({ value }) => value);
  return own.some(({ lifecycle }) => lifecycle === "active") && !own.some(isAwaited);
}
