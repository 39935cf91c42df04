const ENGLISH = (
  "the request handler reads each line of a file and returns its value when this test passes so we should check " +
  'that every caller keeps "quoted" names in order before writing results\n naïve café → done'
).split(" ");
const CHINESE = "请 帮我 看看 这段 代码 为什么 运行 很慢 ， 我们 需要 先 检查 数据库 查询 然后 优化 缓存 。".split(" ");

/** The same seed gives the same tokens on every run. */
function pick(vocabulary: string[], count: number, seed: string): string[] {
  return Array.from(
    { length: count },
    (_, at) => vocabulary[Bun.hash.xxHash32(seed, at) % vocabulary.length] as string,
  );
}

/** Words as a model streams them, with some escapes and some characters outside ASCII. */
export const words = (count: number, seed = ""): string[] => pick(ENGLISH, count, seed).map((word) => ` ${word}`);

export const chineseWords = (count: number, seed = ""): string[] => pick(CHINESE, count, seed);

export const prose = (count: number, seed: string): string => words(count, seed).join("").trim();

export const chineseProse = (count: number, seed: string): string => chineseWords(count, seed).join("");
