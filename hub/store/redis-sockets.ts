import net, { type Socket } from "node:net";
import tls from "node:tls";
import { AbstractConnector, Redis, type Command, type RedisOptions } from "ioredis";
import { backoffMs } from "../../lib/platform/backoff.ts";
import { nameOf, type Access, type Address } from "./redis-target.ts";

const DISCONNECT_TIMEOUT_MS = 2000;
const RECONNECT = { firstMs: 50, maxMs: 1000 };

type ClientOptions = Omit<RedisOptions, "replyMapping">;

/**
 * The sockets of a group of clients, and of the copies that BullMQ makes of them. They all lead to one master. Left to
 * themselves, clients would each stay with a master that hangs or has been replaced, some of them for ever.
 */
export class Sockets {
  /** Counts the masters that have been reached. A restart or a promotion makes a new one. */
  term = 0;
  /** The last server that was reached is a replica, and was left again. */
  hasMetReplica = false;
  readonly #access: Access;
  readonly #open = new Set<Socket>();
  #address: Address;
  #master: string | undefined;

  constructor(address: Address, access: Access) {
    this.#address = address;
    this.#access = access;
  }

  get place(): string {
    return nameOf(this.#address);
  }

  moveTo(address: Address): void {
    this.#address = address;
    this.dropAll();
  }

  /** Their clients connect again. */
  dropAll(except?: Socket): void {
    for (const socket of this.#open) if (socket !== except) socket.destroy();
  }

  client(options: ClientOptions): Redis {
    const { username, password } = this.#access;
    const dial = (): Socket => this.#dial();
    const admit = (socket: Socket, info: Record<string, string>): boolean => this.#admit(socket, info);
    return new PunctualRedis({
      username,
      password,
      // It tells the client only which event to wait for.
      tls: this.#access.tls && {},
      Connector: class extends AbstractConnector {
        constructor() {
          super(DISCONNECT_TIMEOUT_MS);
        }
        connect(): Promise<Socket> {
          this.stream = dial();
          return Promise.resolve(this.stream);
        }
        override check(info: Record<string, string>): boolean {
          return admit(this.stream, info);
        }
      },
      retryStrategy: (failures) => backoffMs(failures, RECONNECT),
      reconnectOnError: ({ message }) => {
        if (!/\bREADONLY\b/.test(message)) return false;
        this.dropAll();
        // Sends the command again, to whichever server is the master by then.
        return 2;
      },
      disableClientInfo: true,
      maintNotifications: "disabled",
      ...options,
    });
  }

  #dial(): Socket {
    const [address, secure] = [this.#address, this.#access.tls?.()];
    const servername = "host" in address && net.isIP(address.host) === 0 ? address.host : undefined;
    const socket = secure ? tls.connect({ ...address, servername, ...secure }) : net.connect(address);
    this.#open.add(socket);
    // The client listens for a socket's first error only.
    return socket.on("error", () => undefined).on("close", () => this.#open.delete(socket));
  }

  #admit(socket: Socket, { role, run_id, master_replid }: Record<string, string>): boolean {
    this.hasMetReplica = role !== undefined && role !== "master";
    if (this.hasMetReplica) return false;
    const master = [run_id, master_replid].join();
    if (master === this.#master) return true;
    if (this.#master !== undefined) this.dropAll(socket);
    this.#master = master;
    this.term++;
    return true;
  }
}

/** After a reconnection, ioredis would send even the commands that have timed out, long after their callers were refused. */
class PunctualRedis extends Redis {
  override sendCommand(command: Command, stream?: Parameters<Redis["sendCommand"]>[1]): unknown {
    if (command.isSettled && !stream) return command.promise;
    // The commands of one turn go in one write, which saves both sides a system call for each.
    const socket = this.stream as Socket | undefined;
    if (socket?.writableCorked === 0) {
      socket.cork();
      process.nextTick(() => socket.uncork());
    }
    return super.sendCommand(command, stream);
  }
}
