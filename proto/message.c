#include "proto/message.h"

#include <msgpack.h>
#include <stddef.h>

static const bytes_t type_names[] = {
    [MESSAGE_UNKNOWN] = BYTES("unknown"),   [MESSAGE_HELLO] = BYTES("hello"),
    [MESSAGE_WELCOME] = BYTES("welcome"),   [MESSAGE_QUERY] = BYTES("query"),
    [MESSAGE_VERSIONS] = BYTES("versions"), [MESSAGE_STATUS] = BYTES("status"),
    [MESSAGE_REPLY] = BYTES("reply"),       [MESSAGE_CREDIT] = BYTES("credit"),
    [MESSAGE_CANCEL] = BYTES("cancel"),     [MESSAGE_PING] = BYTES("ping"),
    [MESSAGE_PONG] = BYTES("pong"),         [MESSAGE_LEAVE] = BYTES("leave"),
    [MESSAGE_BYE] = BYTES("bye"),           [MESSAGE_REPORT] = BYTES("report"),
    [MESSAGE_GONE] = BYTES("gone"),         [MESSAGE_CALL] = BYTES("call"),
    [MESSAGE_CHUNK] = BYTES("chunk"),
};

typedef enum { UINT, BOOL, STR, BIN } kind_t;

typedef struct {
    bytes_t name;
    size_t offset;
    kind_t kind;
} field_t;

#define FIELD(name, kind)                             \
    {                                                 \
        BYTES(#name), offsetof(message_t, name), kind \
    }

static const field_t fields[] = {
    FIELD(id, UINT),          FIELD(version, UINT),     FIELD(role, STR),     FIELD(instance, UINT),
    FIELD(window, UINT),      FIELD(max_request, UINT), FIELD(server, STR),   FIELD(query, BIN),
    FIELD(timeout_ms, UINT),  FIELD(max_age_ms, UINT),  FIELD(priority, STR), FIELD(no_wait, BOOL),
    FIELD(caller, UINT),      FIELD(status, STR),       FIELD(text, STR),     FIELD(age_ms, UINT),
    FIELD(size, UINT),        FIELD(offset, UINT),      FIELD(bytes, UINT),   FIELD(ready, UINT),
    FIELD(ready_since, UINT), FIELD(features, STR),     FIELD(methods, STR),  FIELD(method, STR),
    FIELD(client, BIN),       FIELD(key, STR),          FIELD(limit, BIN),    FIELD(zstd, BOOL),
    FIELD(plain_size, UINT),
};

typedef struct {
    char *buffer;
    size_t size; /* goes on counting past HEADER_MAX */
} writer_t;

static int write_bytes(void *arg, const char *data, size_t size)
{
    writer_t *writer = arg;
    if (writer->size + size <= HEADER_MAX)
        memcpy(writer->buffer + writer->size, data, size);
    writer->size += size;
    return 0;
}

static bool is_set(const message_t *message, const field_t *field)
{
    const void *value = (const char *)message + field->offset;
    return field->kind == UINT   ? *(const uint64_t *)value != 0
           : field->kind == BOOL ? *(const bool *)value
                                 : ((const bytes_t *)value)->size != 0;
}

static void pack_field(msgpack_packer *packer, const message_t *message, const field_t *field)
{
    const void *value = (const char *)message + field->offset;
    const bytes_t *bytes = value;
    msgpack_pack_str_with_body(packer, field->name.data, field->name.size);
    if (field->kind == UINT)
        msgpack_pack_uint64(packer, *(const uint64_t *)value);
    else if (field->kind == BOOL)
        msgpack_pack_true(packer);
    else if (field->kind == STR)
        msgpack_pack_str_with_body(packer, bytes->data, bytes->size);
    else
        msgpack_pack_bin_with_body(packer, bytes->data, bytes->size);
}

bytes_t message_encode(const message_t *message, char buffer[static HEADER_MAX])
{
    const field_t *set[COUNT_OF(fields)];
    size_t count = 0;
    for (const field_t *field = fields; field < fields + COUNT_OF(fields); field++)
        if (is_set(message, field))
            set[count++] = field;

    writer_t writer = {0};
    writer.buffer = buffer;
    msgpack_packer packer;
    msgpack_packer_init(&packer, &writer, write_bytes);
    msgpack_pack_map(&packer, count + 1);
    msgpack_pack_str_with_body(&packer, "type", 4);
    msgpack_pack_str_with_body(&packer, type_names[message->type].data,
                               type_names[message->type].size);
    for (size_t i = 0; i < count; i++)
        pack_field(&packer, message, set[i]);
    return (bytes_t){buffer, writer.size <= HEADER_MAX ? writer.size : 0};
}

/* How a msgpack value that starts with 0xc0 to 0xdf goes on. */
typedef struct {
    uint8_t count_size; /* the bytes of its count */
    uint8_t fixed;      /* the bytes that follow those */
    uint8_t values;     /* what it counts: 0 for bytes, 1 for items, 2 for pairs */
} layout_t;

static const layout_t layouts[32] = {
    [0x04] = {1, 0, 0}, {2, 0, 0}, {4, 0, 0},                        /* bin */
    {1, 1, 0},          {2, 1, 0}, {4, 1, 0},                        /* ext */
    {0, 4, 0},          {0, 8, 0},                                   /* float */
    {0, 1, 0},          {0, 2, 0}, {0, 4, 0}, {0, 8, 0},             /* uint */
    {0, 1, 0},          {0, 2, 0}, {0, 4, 0}, {0, 8, 0},             /* int */
    {0, 2, 0},          {0, 3, 0}, {0, 5, 0}, {0, 9, 0}, {0, 17, 0}, /* fixext */
    {1, 0, 0},          {2, 0, 0}, {4, 0, 0},                        /* str */
    {2, 0, 1},          {4, 0, 1}, {2, 0, 2}, {4, 0, 2},             /* array, map */
};

/* Whether the header is one value, with all the items that it claims. msgpack-c allocates room
 * for a claimed count before it looks, so five bytes could ask for 128 GiB. */
static bool counts_are_true(bytes_t header)
{
    const uint8_t *data = (const uint8_t *)header.data;
    uint64_t at = 0, owed = 1;
    for (; owed > 0 && at < header.size; owed--) {
        uint8_t tag = data[at++];
        if (tag >= 0x80 && tag < 0xa0) {
            owed += (uint64_t)(tag & 0x0f) * (tag < 0x90 ? 2 : 1);
        } else if (tag >= 0xa0 && tag < 0xc0) {
            at += tag & 0x1f;
        } else if (tag >= 0xc0 && tag < 0xe0) {
            layout_t layout = layouts[tag & 0x1f];
            uint64_t count = 0;
            for (int i = 0; i < layout.count_size; i++, at++)
                count = count << 8 | (at < header.size ? data[at] : 0);
            at += layout.fixed + (layout.values ? 0 : count);
            owed += count * layout.values;
        }
    }
    return owed == 0 && at == header.size;
}

static bytes_t string_of(const msgpack_object *object)
{
    return (bytes_t){object->via.str.ptr, object->via.str.size};
}

static bool read_field(message_t *message, const field_t *field, const msgpack_object *object)
{
    void *value = (char *)message + field->offset;
    if (field->kind == UINT && object->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        *(uint64_t *)value = object->via.u64;
    else if (field->kind == BOOL && object->type == MSGPACK_OBJECT_BOOLEAN)
        *(bool *)value = object->via.boolean;
    else if (field->kind >= STR && object->type == MSGPACK_OBJECT_STR)
        *(bytes_t *)value = string_of(object);
    else if (field->kind == BIN && object->type == MSGPACK_OBJECT_BIN)
        *(bytes_t *)value = (bytes_t){object->via.bin.ptr, object->via.bin.size};
    else
        return object->type == MSGPACK_OBJECT_NIL;
    return true;
}

static const field_t *find_field(bytes_t name)
{
    for (const field_t *field = fields; field < fields + COUNT_OF(fields); field++)
        if (bytes_equal(field->name, name))
            return field;
    return NULL;
}

static bool read_map(message_t *message, const msgpack_object_map *map)
{
    bool has_type = false;
    for (uint32_t i = 0; i < map->size; i++) {
        const msgpack_object_kv *pair = &map->ptr[i];
        if (pair->key.type != MSGPACK_OBJECT_STR)
            return false;
        bytes_t name = string_of(&pair->key);
        if (bytes_are(name, "type") && pair->val.type == MSGPACK_OBJECT_STR) {
            has_type = true;
            message->type = COUNT_OF(type_names) - 1;
            while (message->type && !bytes_equal(type_names[message->type], string_of(&pair->val)))
                message->type--;
        }
        const field_t *field = find_field(name);
        if (field && !read_field(message, field, &pair->val))
            return false;
    }
    return has_type;
}

bool message_decode(message_t *message, bytes_t header)
{
    *message = (message_t){0};
    msgpack_zone zone;
    if (header.size > HEADER_MAX || !counts_are_true(header) || !msgpack_zone_init(&zone, 512))
        return false;
    msgpack_object object;
    bool valid =
        msgpack_unpack(header.data, header.size, NULL, &zone, &object) == MSGPACK_UNPACK_SUCCESS &&
        object.type == MSGPACK_OBJECT_MAP && read_map(message, &object.via.map);
    msgpack_zone_destroy(&zone);
    return valid;
}
