#include "worker/catalog/pattern.h"

#include <wctype.h>

#include "base/runtime/alloc.h"
#include "base/runtime/text.h"
#include "worker/catalog/path.h"

/* A byte that is not UTF-8 is read as a lone surrogate, which no text can hold. */
enum { STRAY_BYTE = 0xdc00 };

typedef struct {
    wint_t low, high;
    wctype_t class; /* or 0 */
} range_t;

typedef struct {
    enum { LITERAL, ANY, STAR, SET, NEGATED_SET } kind;
    wint_t character; /* folded, if case is ignored */
    bytes_t text;     /* of a literal */
    const range_t *ranges, *ranges_end;
} token_t;

struct pattern {
    char *text;
    bool ignores_case;
    bool is_for_path;
    token_t *tokens, *tokens_end;
    size_t lead; /* the tokens put in front, so that a glob may match from any folder on */
    range_t *ranges, *ranges_end;
    trigrams_t trigrams;
};

static inline wint_t take_character(bytes_t *text)
{
    unsigned char first = (unsigned char)text->data[0];
    wchar_t character = first;
    size_t size = first < 0x80 ? 1 : text_decode(*text, &character);
    *text = bytes_after(*text, MAX(size, 1));
    return size ? (wint_t)character : (wint_t)(STRAY_BYTE + first);
}

/* The Kelvin sign is no K, since the trigrams fold only ASCII. */
static wint_t change_case(wint_t character, wint_t (*change)(wint_t))
{
    wint_t changed = change(character);
    return (changed < 0x80) == (character < 0x80) ? changed : character;
}

static inline wint_t fold(wint_t character)
{
    if (character < 0x80)
        return character >= 'A' && character <= 'Z' ? character | 0x20 : character;
    return change_case(change_case(character, towupper), towlower);
}

static void add(pattern_t *pattern, token_t token)
{
    bool follows_star =
        pattern->tokens_end > pattern->tokens && pattern->tokens_end[-1].kind == STAR;
    if (token.kind != STAR || !follows_star)
        *pattern->tokens_end++ = token;
}

static void add_literal(pattern_t *pattern, bytes_t *rest)
{
    const char *start = rest->data;
    wint_t character = take_character(rest);
    add(pattern, (token_t){LITERAL,
                           pattern->ignores_case ? fold(character) : character,
                           {start, (size_t)(rest->data - start)}});
}

static void skip_escape(bytes_t *rest)
{
    if (rest->size > 1)
        bytes_skip(rest, "\\");
}

/* Reads a class such as [:digit:], if one comes next. */
static wctype_t take_class(bytes_t *rest)
{
    bytes_t after = *rest;
    if (!bytes_skip(&after, "[:"))
        return 0;
    char *name = must_copy(bytes_take_until(&after, ':'));
    wctype_t class = bytes_skip(&after, ":]") ? wctype(name) : 0;
    free(name);
    if (class)
        *rest = after;
    return class;
}

static range_t take_range(bytes_t *rest)
{
    range_t range = {.class = take_class(rest)};
    if (range.class)
        return range;
    skip_escape(rest);
    range.low = range.high = take_character(rest);
    if (rest->size > 1 && rest->data[1] != ']' && bytes_skip(rest, "-")) {
        skip_escape(rest);
        range.high = take_character(rest);
    }
    return range;
}

/* False unless a set comes next. A bracket that nothing closes is an ordinary character. */
static bool add_set(pattern_t *pattern, bytes_t *text)
{
    bytes_t rest = *text;
    if (!bytes_skip(&rest, "["))
        return false;
    bool is_negated = bytes_skip(&rest, "!") || bytes_skip(&rest, "^");
    range_t *end = pattern->ranges_end;
    while (rest.size && (end == pattern->ranges_end || rest.data[0] != ']'))
        *end++ = take_range(&rest);
    if (!bytes_skip(&rest, "]"))
        return false;
    add(pattern, (token_t){is_negated ? NEGATED_SET : SET, .ranges = pattern->ranges_end,
                           .ranges_end = end});
    pattern->ranges_end = end;
    *text = rest;
    return true;
}

static void add_glob(pattern_t *pattern, bytes_t rest)
{
    while (rest.size) {
        if (bytes_skip(&rest, "*")) {
            add(pattern, (token_t){STAR});
        } else if (bytes_skip(&rest, "?")) {
            add(pattern, (token_t){ANY});
        } else if (!add_set(pattern, &rest)) {
            skip_escape(&rest);
            add_literal(pattern, &rest);
        }
    }
}

static void compile(pattern_t *pattern)
{
    bytes_t text = bytes_of(pattern->text);
    pattern->is_for_path = bytes_hold(text, '/');
    if (!strpbrk(pattern->text, "*?[")) {
        add(pattern, (token_t){STAR});
        while (text.size)
            add_literal(pattern, &text);
        add(pattern, (token_t){STAR});
        return;
    }
    if (pattern->is_for_path && !strchr("/*", text.data[0]) && !path_has_drive(text))
        add_glob(pattern, bytes_of("*/"));
    pattern->lead = (size_t)(pattern->tokens_end - pattern->tokens);
    add_glob(pattern, text);
}

static void collect_trigrams(pattern_t *pattern)
{
    char run[PATTERN_MAX + 2], *end = run;
    if (!pattern->is_for_path)
        *end++ = '/';
    const token_t *token = pattern->tokens + pattern->lead;
    for (; token < pattern->tokens_end; token++) {
        if (token->kind == LITERAL && (token->character < 0x80 || !pattern->ignores_case)) {
            bytes_store(&end, token->text);
        } else {
            trigrams_add(&pattern->trigrams, (bytes_t){run, (size_t)(end - run)});
            end = run;
        }
    }
    *end++ = '\0';
    trigrams_add(&pattern->trigrams, (bytes_t){run, (size_t)(end - run)});
}

pattern_t *pattern_new(bytes_t text, bool ignores_case, problem_t *problem)
{
    if (!text.size || text.size > PATTERN_MAX || bytes_hold(text, '\0')) {
        problem_set(problem, "a pattern must have from 1 to %d bytes, and no NUL", PATTERN_MAX);
        return NULL;
    }
    pattern_t *pattern = NEW(pattern_t);
    pattern->text = path_from_user(text);
    pattern->ignores_case = ignores_case;
    pattern->tokens = pattern->tokens_end = must(calloc(text.size + 2, sizeof(token_t)));
    pattern->ranges = pattern->ranges_end = must(calloc(text.size, sizeof(range_t)));
    compile(pattern);
    collect_trigrams(pattern);
    return pattern;
}

void pattern_destroy(pattern_t **pattern)
{
    if (!*pattern)
        return;
    free((*pattern)->text);
    free((*pattern)->tokens);
    free((*pattern)->ranges);
    free(*pattern);
    *pattern = NULL;
}

static bool set_has(const token_t *set, wint_t character)
{
    for (const range_t *range = set->ranges; range < set->ranges_end; range++)
        if (range->class ? iswctype(character, range->class)
                         : character >= range->low && character <= range->high)
            return true;
    return false;
}

static bool accepts(const pattern_t *pattern, const token_t *token, wint_t character)
{
    if (token->kind == LITERAL)
        return token->character == (pattern->ignores_case ? fold(character) : character);
    if (token->kind == ANY)
        return true;
    bool is_in_set = set_has(token, character) ||
                     (pattern->ignores_case && (set_has(token, fold(character)) ||
                                                set_has(token, change_case(character, towupper))));
    return is_in_set == (token->kind == SET);
}

/* After a mismatch, only the latest star needs to take more. */
static bool matches_from(const pattern_t *pattern, const token_t *token, bytes_t rest)
{
    bytes_t retry_rest = {0};
    const token_t *end = pattern->tokens_end, *retry = NULL;
    for (;;) {
        if (token < end && token->kind == STAR) {
            if (++token == end)
                return true;
            retry = token;
            retry_rest = rest;
        } else if (!rest.size) {
            return token == end;
        } else if (token < end && accepts(pattern, token, take_character(&rest))) {
            token++;
        } else if (retry) {
            take_character(&retry_rest);
            rest = retry_rest;
            token = retry;
        } else {
            return false;
        }
    }
}

/* A drive is a folder that has no slash before it. */
bool pattern_matches(const pattern_t *pattern, bytes_t path)
{
    bytes_t text = pattern->is_for_path ? path_shown(path) : path_name(path);
    return matches_from(pattern, pattern->tokens, text) ||
           (pattern->lead && path_has_drive(path) &&
            matches_from(pattern, pattern->tokens + pattern->lead, text));
}

const trigrams_t *pattern_trigrams(const pattern_t *pattern)
{
    return &pattern->trigrams;
}
