import type { Notice } from "../../lib/model/notice.ts";
import { clip, countOf } from "../../lib/model/text.ts";
import type { CustomerRecord } from "../plan/inputs.ts";
import { customers } from "../store/collections.ts";
import { isPlanned } from "../store/fleet-changes.ts";
import { customerMarks, isAwaited, welcomed } from "../store/notices.ts";
import { stacks } from "../store/stacks.ts";
import { pagesOf, type Store } from "../store/store.ts";
import type { Transaction } from "../store/transaction.ts";

/** The rest need another look. */
export const MARKS_PER_LOOK = 2000;
const CUSTOMERS_PER_READ = 100;

/** A customer is announced once, when each of its stacks has been healthy. */
export async function customerNews(store: Store, transaction: Transaction): Promise<Notice[]> {
  const marks = await store.keys(customerMarks, MARKS_PER_LOOK);
  if (marks.length === 0) return [];
  const marksByName = Map.groupBy(marks, (key) => key.slice(0, key.indexOf("/")));
  const records = await store.getMany(customers, [...marksByName.keys()]);
  const planned = new Map<number, boolean>();
  const marked = new Map<string, CustomerRecord>();
  for (const [name, own] of marksByName) {
    const customer = (records.get(name) ?? (await store.find(customers, "alias", { is: name }, 1))[0])?.value;
    if (customer) {
      const { born } = customer;
      if (!planned.has(born)) planned.set(born, await isPlanned(store, born));
      // It may have stacks to come.
      if (!planned.get(born)) continue;
      marked.set(customer.name, customer);
    } else {
      transaction.discard(welcomed, name);
    }
    for (const key of own) transaction.discard(customerMarks, key);
  }
  const ready: string[] = [];
  for (const page of pagesOf([...marked.values()], CUSTOMERS_PER_READ)) {
    for (const { name, born } of await readyAmong(store, await newAmong(store, page))) {
      ready.push(name);
      transaction.overwrite(welcomed, name, born);
    }
  }
  if (ready.length === 0) return [];
  const text = `${countOf(ready.length, "new customer")} ready: ${clip(ready.join(", "), 500)}.`;
  const page = ready.length === 1 ? `#/?customer=${ready.join()}` : "#/";
  return [{ type: "customers.ready", text, page, data: { customers: ready } }];
}

async function newAmong(store: Store, found: CustomerRecord[]): Promise<CustomerRecord[]> {
  const namesOf = ({ name, deployedAs = name, aliases = [] }: CustomerRecord): string[] => [
    name,
    deployedAs,
    ...aliases,
  ];
  const earlier = await store.getMany(welcomed, found.flatMap(namesOf));
  return found.filter((customer) => !namesOf(customer).some((name) => earlier.get(name)?.value === customer.born));
}

async function readyAmong(store: Store, found: CustomerRecord[]): Promise<CustomerRecord[]> {
  const owned = await store.findEach(
    stacks,
    "customer",
    found.map(({ name }) => ({ range: { is: name } })),
  );
  return found.filter((_, index) => {
    const own = (owned[index] ?? []).map(({ value }) => value);
    return own.some(({ lifecycle }) => lifecycle === "active") && !own.some(isAwaited);
  });
}
