// What internal/api/access.go adds to a token.
interface Token {
  clusters?: string[];
  last_used: string | null;
}
