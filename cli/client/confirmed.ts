import type { CallOptions } from "nice-grpc";
import { FleetError, messageOf } from "../../lib/model/errors.ts";
import { printable } from "../../lib/model/text.ts";
import { ANY_NUMBER, UNCONFIRMED_TRAILER } from "../../proto/transport.ts";
import { canAsk, confirm } from "../output/terminal.ts";

/** Makes a call that the hub refuses if it removes many stacks. A person confirms the number shown, and no more. */
export async function callConfirmed<T>(
  yes: boolean | undefined,
  call: (confirmed: number | undefined, options: CallOptions) => Promise<T>,
): Promise<T> {
  let confirmed = yes ? ANY_NUMBER : undefined;
  for (;;) {
    let atStake: string | undefined;
    try {
      return await call(confirmed, { onTrailer: (trailer) => (atStake = trailer.get(UNCONFIRMED_TRAILER)) });
    } catch (error) {
      if (atStake === undefined) throw error;
      const warning = messageOf(error);
      if (!canAsk()) throw new FleetError("invalid", `${warning} Nothing was changed. Add --yes if that is meant.`);
      if (!(await confirm(`${printable(warning)} Go on?`)))
        throw new FleetError("failed", "Not confirmed. Nothing was changed.");
      confirmed = Number(atStake);
    }
  }
}
