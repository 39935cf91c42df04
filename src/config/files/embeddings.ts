import { Type } from "@sinclair/typebox";
import builtin from "../../../config/embeddings.toml" with { type: "text" };
import type { TomlFile } from "../toml-file.ts";

const Schema = Type.Object({});

export const EMBEDDINGS_FILE: TomlFile<typeof Schema> = { name: "embeddings.toml", builtin, schema: Schema };
