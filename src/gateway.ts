import type { Server } from "bun";
import { apiRoutes, lateApis } from "./api/routes.ts";
import type { Services } from "./api/shared/services.ts";
import { resolveApiKey } from "./aws/api-key.ts";
import { awsTransport } from "./aws/transport.ts";
import { Capacity } from "./capacity/capacity.ts";
import { PublishedLimits } from "./capacity/published-limits.ts";
import { loadConfig, reloadConfig } from "./config/config.ts";
import type { Environment } from "./config/read-settings.ts";
import { keyProblem } from "./config/start-checks.ts";
import { Downloads, type Network } from "./conversation/media/downloads.ts";
import { dropChunkPool } from "./core/chunks.ts";
import { clock } from "./core/clock.ts";
import { ConfigError } from "./core/errors.ts";
import type { ExchangeObserver } from "./core/exchange.ts";
import { Log, type LogOutput } from "./core/log.ts";
import { startFeatures } from "./features.ts";
import { createApp, IDLE_TIMEOUT_SECS, probes, submitTo } from "./http/app.ts";
import { singleKey } from "./http/auth.ts";
import { closeIdleWhenCrowded, descriptorLimit, requestsThatFit } from "./http/descriptors.ts";
import type { LateApi } from "./http/late-apis.ts";
import { LateApis } from "./http/late-apis.ts";
import { drain, listen } from "./http/listener.ts";
import { Load } from "./http/load.ts";
import { openApi } from "./http/openapi.ts";
import { clientApi, type Route } from "./http/route.ts";
import { ByteWriter } from "./json/byte-writer.ts";
import type { ListedModel } from "./models/listing.ts";
import { listModels } from "./models/listing.ts";
import { buildServices } from "./services.ts";
import { openBoard } from "./stores/open-store.ts";
import type { ResponseStore } from "./stores/response-store.ts";
import { openResponseStore } from "./stores/response-store.ts";
import type { MetricsCollector } from "./telemetry/metrics.ts";
import { requestLog, unroutedLog } from "./telemetry/request-log.ts";
import { Upkeep } from "./upkeep.ts";

export interface GatewayOptions {
  env: Environment;
  logOutput: LogOutput;
  /** Where linked images and files may be fetched from. */
  network?: Network;
  /** In place of the store that the settings name. */
  responseStore?: ResponseStore;
  /** Served beside the client APIs. */
  routes?: (services: Services) => Route[];
  lateApis?: (services: Services) => LateApi[];
  /** Hears of every request, after the gateway's own observers. */
  observer?: ExchangeObserver;
  /** Given to a worker, whose metrics are summed elsewhere. */
  collector?: MetricsCollector;
}

export interface Gateway {
  url: string;
  log: Log;
  /** Reads the config files again. A broken one is logged, and changes nothing. */
  reload(): void;
  /** `announce` first keeps serving for SHUTDOWN_DELAY_SECS while readiness fails. */
  stop(options?: { announce?: boolean }): Promise<void>;
}

const WIPE_EVERY_MS = 1000;

/** No text may stay in the buffers that requests share. Wiping them after each use would slow every request. */
function wipeSharedBuffers(): void {
  ByteWriter.wipeScratch();
  dropChunkPool();
}

/** Wires the parts together and listens. Throws a ConfigError if the configuration does not allow a start. */
export async function startGateway({ env, logOutput, network, ...options }: GatewayOptions): Promise<Gateway> {
  const config = loadConfig(env);
  const { settings } = config;
  const log = new Log(settings, logOutput);
  const logProblems = (): void => config.problems.forEach(({ level, message }) => void log.write(level, message));
  const apiKey = await resolveApiKey(settings);
  const problem = keyProblem(settings, apiKey);
  if (problem) throw new ConfigError(problem);
  logProblems();

  const responseStore = options.responseStore ?? (await openResponseStore(settings, log));
  const descriptors = descriptorLimit();
  const load = new Load(settings, requestsThatFit(descriptors));
  const transport = awsTransport(config, () => load.openCount);
  const capacity = new Capacity({
    config,
    log,
    listing: new PublishedLimits(config, transport, log),
    board: await openBoard(settings),
  });
  const models = (geography?: string): Promise<ListedModel[]> => listModels(services, { geography });
  const features = await startFeatures({ config, log, load, capacity, env, apiKey, models }, options.collector);
  const closeFeatures = async (): Promise<void> => {
    for (const feature of features) await feature.close?.();
    await responseStore.close();
    capacity.close();
  };
  const downloads = new Downloads(settings, network);
  const submit = (request: Request): Promise<Response> => submitTo(app, request);
  const keepOpen = (request: Request): void => server.timeout(request, IDLE_TIMEOUT_SECS);
  // The log is last, since its closing line has the fields that the others add.
  const observers = [load, ...features.flatMap((one) => one.observer ?? []), requestLog(log)].concat(
    options.observer ?? [],
  );
  const forBatches = {
    owners: features.find((one) => one.owners)?.owners,
    observers,
    wakeBatches: () => upkeep.wake(),
  };
  const services = buildServices({
    keepOpen,
    config,
    log,
    transport,
    capacity,
    downloads,
    responseStore,
    submit,
    ...forBatches,
  });
  const upkeep: Upkeep = new Upkeep(services, log);
  const { catalog, lessons } = services;
  const routes = apiRoutes(services).concat(
    ...features.map((one) => one.routes ?? []),
    options.routes?.(services) ?? [],
  );
  const manyKeys = features.find((one) => one.keys)?.keys;
  if (manyKeys) load.shareAmongKeys();
  const keys = manyKeys ?? singleKey(apiKey as string);
  const parts = { settings, load, keys, observers };
  const onUnrouted = unroutedLog(log);
  const late = new LateApis(parts, [...lateApis(services), ...(options.lateApis?.(services) ?? [])], onUnrouted);
  const plugins = [clientApi(parts, routes), probes(settings, load), ...features.flatMap((one) => one.plugins ?? [])];
  const app = createApp(settings, [...plugins, openApi(late)], { late, onUnrouted });
  let server: Server<unknown>;
  try {
    server = listen(app, settings, "PORT");
  } catch (error) {
    await closeFeatures();
    throw error;
  }
  const idleCheck = closeIdleWhenCrowded(server, load, descriptors);
  const wiping = clock.every(WIPE_EVERY_MS, wipeSharedBuffers).unref();
  catalog.start();
  upkeep.start();
  const url = server.url.origin;
  log.info("listening", { url, region: settings.AWS_REGION, max_open_requests: load.maxRequests });
  log.flush();

  return {
    url,
    log,
    reload(): void {
      try {
        reloadConfig(config, env);
        lessons.forget();
        logProblems();
        log.info("configuration reloaded");
      } catch (error) {
        log.error("configuration not reloaded; the old one stays", { cause: (error as Error).message });
      }
    },
    async stop({ announce = false } = {}): Promise<void> {
      log.info("shutting down", { open_requests: load.openCount });
      const batchesStored = upkeep.stop();
      await drain(server, load, announce ? settings.SHUTDOWN_DELAY_SECS : 0, settings.SHUTDOWN_TIMEOUT_SECS);
      await batchesStored;
      await services.files.close();
      idleCheck.close();
      wiping.close();
      catalog.stop();
      transport.close();
      await closeFeatures();
      log.flush();
    },
  };
}
