import type { CredentialProvider } from "./credentials.ts";

/** What the AWS SDK works out from the environment, config files and instance metadata. */
export interface AwsDefaults {
  credentials: CredentialProvider;
  /** Follows the region's partition and the FIPS and dual-stack settings. */
  runtimeEndpoint(region: string): Promise<URL>;
}

/** The SDK is loaded on first use, so that it does not delay the start. */
export function awsDefaults(homeRegion: string): AwsDefaults {
  const load = async () => {
    // Under an arbitrary user id with no HOME, the SDK's search for ~/.aws would crash the process.
    if (!process.env.HOME && process.platform !== "win32") process.env.HOME = "/nonexistent";
    const { BedrockRuntimeClient } = await import("@aws-sdk/client-bedrock-runtime");
    return new BedrockRuntimeClient({ region: homeRegion }).config;
  };
  let loaded: ReturnType<typeof load> | undefined;
  const sdk = (): ReturnType<typeof load> => {
    loaded ??= load();
    return loaded;
  };
  return {
    credentials: async (options) => (await sdk()).credentials(options),
    async runtimeEndpoint(region: string): Promise<URL> {
      const { endpointProvider, useFipsEndpoint, useDualstackEndpoint } = await sdk();
      return endpointProvider({
        Region: region,
        UseFIPS: await useFipsEndpoint(),
        UseDualStack: await useDualstackEndpoint(),
      }).url;
    },
  };
}
