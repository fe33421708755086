#include "base/runtime/json.h"

#include <inttypes.h>
#include <yajl/yajl_gen.h>
#include <yajl/yajl_parse.h>

#include "base/runtime/alloc.h"

typedef struct {
    yajl_handle parser;
    const char *text;
    json_t *root;
    json_t *open; /* the innermost container that has not ended */
    char *key;    /* for the next value */
    size_t key_size;
} builder_t;

/* A node and its two strings are one allocation. */
static json_t *add(builder_t *builder, json_type_t type, bytes_t value)
{
    json_t *node = must(calloc(1, sizeof *node + builder->key_size + value.size + 2));
    char *key = (char *)(node + 1);
    char *copy = key + builder->key_size + 1;
    if (builder->key_size)
        memcpy(key, builder->key, builder->key_size);
    memcpy(copy, value.data, value.size);
    node->type = type;
    node->key = (bytes_t){key, builder->key_size};
    node->value = (bytes_t){copy, value.size};
    builder->key_size = 0;

    json_t *parent = node->parent = builder->open;
    if (parent) {
        *(parent->last ? &parent->last->next : &parent->first) = node;
        parent->last = node;
    } else {
        builder->root = node;
    }
    return node;
}

static int on_null(void *builder)
{
    return add(builder, JSON_NULL, bytes_of("")) != NULL;
}

static int on_boolean(void *builder, int value)
{
    return add(builder, JSON_BOOLEAN, bytes_of(value ? "true" : "false")) != NULL;
}

static int on_number(void *builder, const char *digits, size_t size)
{
    return add(builder, JSON_NUMBER, (bytes_t){digits, size}) != NULL;
}

static int on_string(void *builder, const unsigned char *string, size_t size)
{
    return add(builder, JSON_STRING, (bytes_t){(const char *)string, size}) != NULL;
}

static int on_key(void *arg, const unsigned char *key, size_t size)
{
    builder_t *builder = arg;
    builder->key = memcpy(must(realloc(builder->key, size + 1)), key, size);
    builder->key_size = size;
    return 1;
}

static const char *position(const builder_t *builder)
{
    return builder->text + yajl_get_bytes_consumed(builder->parser);
}

static int begin(builder_t *builder, json_type_t type)
{
    builder->open = add(builder, type, bytes_of(""));
    builder->open->span.data = position(builder) - 1;
    return 1;
}

static int on_object(void *builder)
{
    return begin(builder, JSON_OBJECT);
}

static int on_array(void *builder)
{
    return begin(builder, JSON_ARRAY);
}

static int on_end(void *arg)
{
    builder_t *builder = arg;
    builder->open->span.size = (size_t)(position(builder) - builder->open->span.data);
    builder->open = builder->open->parent;
    return 1;
}

json_t *json_parse(bytes_t text)
{
    static const yajl_callbacks callbacks = {
        .yajl_null = on_null,
        .yajl_boolean = on_boolean,
        .yajl_number = on_number,
        .yajl_string = on_string,
        .yajl_start_map = on_object,
        .yajl_map_key = on_key,
        .yajl_end_map = on_end,
        .yajl_start_array = on_array,
        .yajl_end_array = on_end,
    };
    builder_t builder = {.text = text.data};
    builder.parser = must(yajl_alloc(&callbacks, NULL, &builder));
    yajl_config(builder.parser, yajl_dont_validate_strings, 1);
    if (yajl_parse(builder.parser, (const unsigned char *)text.data, text.size) != yajl_status_ok ||
        yajl_complete_parse(builder.parser) != yajl_status_ok)
        json_destroy(&builder.root);
    yajl_free(builder.parser);
    free(builder.key);
    return builder.root;
}

void json_destroy(json_t **json)
{
    /* No recursion, since the text decides the depth: children move up ahead of the next node. */
    for (json_t *node = *json, *next; node; node = next) {
        next = node->next;
        if (node->first) {
            node->last->next = next;
            next = node->first;
        }
        free(node);
    }
    *json = NULL;
}

const json_t *json_first(const json_t *container)
{
    return container ? container->first : NULL;
}

const json_t *json_get(const json_t *object, const char *key)
{
    bytes_t wanted = bytes_of(key);
    JSON_FOREACH(member, object)
        if (bytes_equal(member->key, wanted))
            return member;
    return NULL;
}

const char *json_text(const json_t *object, const char *key)
{
    const json_t *member = json_get(object, key);
    return member && member->type == JSON_STRING ? member->value.data : "";
}

int64_t json_integer(const json_t *object, const char *key)
{
    const json_t *member = json_get(object, key);
    return member && member->type == JSON_NUMBER ? strtoll(member->value.data, NULL, 10) : 0;
}

bool json_lists(const json_t *object, const char *key, const char *wanted)
{
    JSON_FOREACH(item, json_get(object, key))
        if (bytes_are(item->value, wanted))
            return true;
    return false;
}

static void write_to_file(void *out, const char *text, size_t size)
{
    fwrite(text, 1, size, out);
}

void json_write_string(FILE *out, bytes_t string)
{
    yajl_gen generator = must(yajl_gen_alloc(NULL));
    yajl_gen_config(generator, yajl_gen_print_callback, write_to_file, out);
    yajl_gen_string(generator, (const unsigned char *)(string.size ? string.data : ""),
                    string.size);
    yajl_gen_free(generator);
}

void json_write_figure(FILE *out, const char *name, int64_t figure)
{
    if (figure < 0)
        fprintf(out, ",\"%s\":null", name);
    else
        fprintf(out, ",\"%s\":%" PRId64, name, figure);
}
