import { LRUCache } from "lru-cache";
import type { Config } from "../config/config.ts";
import { clock } from "../core/clock.ts";
import { GatewayError } from "../core/errors.ts";
import { OPERATOR, secretMatcher } from "../http/auth.ts";
import type { KeyRecord } from "../stores/team-store.ts";
import type { Person } from "./actor.ts";
import type { Directory } from "./directory.ts";
import { Grant, type GrantParts } from "./grant.ts";
import { Forecast } from "./limits/forecast.ts";
import type { MeterParts } from "./limits/meter.ts";
import { Meters } from "./meters.ts";
import { teamOfPerson } from "./personal-keys.ts";
import { hashOf, isStrong, OWN_FORM } from "./secrets.ts";
import { Tab } from "./tab.ts";

const MAX_FORECASTS = 32;

/** Opens the id of a person who has signed in, which stands where a key's id would. */
export const PERSON_PREFIX = "user_";

/** What a secret or a person gets, and from when on it gets a 401 instead. */
interface Pass {
  grant: Grant;
  ending?: { at: number; message: string };
}

/** Turns a secret or a person into the caller of one request. */
export class Callers {
  /** Spares a hash per request. Only right secrets get in. */
  readonly #bySecret = new Map<string, Pass>();
  readonly #byId = new Map<string, Pass>();
  #byPerson = new WeakMap<Person, Pass>();
  readonly #parts: GrantParts;
  readonly #isApiKey: ((secret: string) => boolean) | undefined;

  constructor(
    private readonly directory: Directory,
    config: Config,
    meterParts: MeterParts,
    apiKey?: string,
  ) {
    const meters = new Meters(directory, meterParts);
    const forecasts = new Map<string, Grant["forecasts"]>();
    const noForecasts = (): Grant["forecasts"] =>
      new LRUCache({ max: MAX_FORECASTS, memoMethod: () => new Forecast() });
    this.#parts = {
      config,
      meters,
      forecastsOf: (id) => forecasts.getOrInsertComputed(id, noForecasts),
      refusalOf: ({ id, user, team }) => this.ofId(id, user, team?.id)?.refusal,
    };
    this.#isApiKey = apiKey ? secretMatcher(apiKey) : undefined;
    directory.onChange = () => {
      meters.update();
      this.#bySecret.clear();
      this.#byId.clear();
      this.#byPerson = new WeakMap();
    };
  }

  ofSecret(secret: string): Tab | undefined | Promise<Tab | undefined> {
    const known = this.#bySecret.get(secret);
    if (this.#isCurrent(known)) return open(known);
    const pass = this.#find(secret);
    if (pass) return open(pass);
    // Another process may have made the key a moment ago. Other forms do not ask, since any placeholder could be one.
    const mayBeNew = this.directory.isLoaded ? OWN_FORM.test(secret) : isStrong(secret);
    if (!mayBeNew) return undefined;
    return this.directory.refresh().then(() => {
      const found = this.#find(secret);
      return found && open(found);
    });
  }

  /**
   * For a person who has proved who they are, and has no key. Throws a 403 if their groups belong to no team. What is
   * worked out is remembered for the `person` object, so pass the same one for as long as its token lasts.
   */
  ofPerson(person: Person): Tab | Promise<Tab> {
    const known = this.#byPerson.get(person);
    if (this.#isCurrent(known)) return open(known);
    if (!this.directory.isLoaded) return this.directory.refresh().then(() => this.ofPerson(person));
    const id = PERSON_PREFIX + hashOf(person.subject ?? person.id).slice(0, 32);
    const pass = {
      grant: new Grant({ id, user: person.id, team: teamOfPerson(this.directory, person) }, this.#parts),
    };
    this.#byPerson.set(person, pass);
    return open(pass);
  }

  /** A key whatever its secret, or a person in the team that they were in. */
  ofId(id: string, user?: string, teamId = ""): Tab | undefined {
    const known = this.#byId.get(id + teamId);
    if (this.#isCurrent(known)) return open(known);
    const [key, team] = [this.directory.keys.get(id), this.directory.teams.get(teamId)];
    const ending = team?.deleted_at ? { at: -Infinity, message: "The team has been deleted." } : undefined;
    const isPerson = id.startsWith(PERSON_PREFIX) && team;
    const pass = key ? this.#passOf(key) : isPerson && { grant: new Grant({ id, user, team }, this.#parts), ending };
    if (!pass) return undefined;
    this.#byId.set(id + teamId, pass);
    return open(pass);
  }

  #isCurrent(pass: Pass | undefined): pass is Pass {
    return pass?.grant.files === this.#parts.config.files;
  }

  #find(secret: string): Pass | undefined {
    const pass = this.#isApiKey?.(secret) ? { grant: new Grant(OPERATOR, this.#parts) } : this.#ofStoredKey(secret);
    if (pass) this.#bySecret.set(secret, pass);
    return pass;
  }

  /** A secret that was imported by its hash could not be judged then, so it is judged now. */
  #ofStoredKey(secret: string): Pass | undefined {
    const hash = hashOf(secret);
    const key = this.directory.keyWith(hash);
    return key && isStrong(secret) ? this.#passOf(key, hash) : undefined;
  }

  #passOf(key: KeyRecord, hash = key.hash): Pass {
    const { id, revoked_at, expires_at, previous } = key;
    const endings = [
      revoked_at && { at: -Infinity, message: "The API key has been revoked." },
      expires_at && { at: Date.parse(expires_at), message: `The API key expired at ${expires_at}.` },
      previous?.hash === hash && {
        at: Date.parse(previous.until),
        message: `The API key has been rotated, and this secret ended at ${previous.until}.`,
      },
    ].flatMap((ending) => ending || []);
    const holder = { id, key, team: this.directory.teams.get(key.team ?? ""), user: key.user ?? undefined };
    return { grant: new Grant(holder, this.#parts), ending: endings.sort((a, b) => a.at - b.at)[0] };
  }
}

function open({ grant, ending }: Pass): Tab {
  const hasEnded = ending && ending.at <= clock.now();
  return new Tab(grant, hasEnded ? new GatewayError("unauthorized", ending.message) : grant.refusal());
}
