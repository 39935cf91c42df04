import { Type } from "@sinclair/typebox";
import builtin from "../../../config/prices.toml" with { type: "text" };
import type { TomlFile } from "../toml-file.ts";

const Schema = Type.Object({});

export const PRICES_FILE: TomlFile<typeof Schema> = { name: "prices.toml", builtin, schema: Schema };
