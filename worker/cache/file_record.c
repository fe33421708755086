#include "worker/cache/file_record.h"

#include <stdio.h>

enum { VARINT_MAX = 10, MEMBER_MAX = 32, HAS_LINK = 1 << RECORD_NUMBERS };

const bytes_t record_keys[RECORD_NUMBERS] = {
    BYTES("dev"),   BYTES("ino"),   BYTES("mode"),  BYTES("nlink"),   BYTES("uid"),
    BYTES("gid"),   BYTES("rdev"),  BYTES("size"),  BYTES("blksize"), BYTES("blocks"),
    BYTES("atime"), BYTES("ctime"), BYTES("mtime"),
};

/* The numbers that differ most often come first, so that the mask is usually one byte. */
static const uint8_t packing_order[RECORD_NUMBERS] = {1, 7, 9, 10, 11, 12, 2, 3, 0, 4, 5, 6, 8};

static char *put_varint(char *end, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *end++ = (char)(value | 0x80);
    *end++ = (char)value;
    return end;
}

static bool append_up_to(blob_t *out, const char *start, const char *end)
{
    return blob_append(out, (bytes_t){start, (size_t)(end - start)});
}

bool varint_pack(blob_t *out, uint64_t value)
{
    char buffer[VARINT_MAX];
    return append_up_to(out, buffer, put_varint(buffer, value));
}

uint64_t varint_unpack(const char **packed)
{
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
        uint8_t byte = (uint8_t)(*(*packed)++);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
}

static bool pack_bytes(blob_t *out, bytes_t bytes)
{
    return varint_pack(out, bytes.size) && blob_append(out, bytes);
}

static bytes_t unpack_bytes(const char **packed)
{
    size_t size = (size_t)varint_unpack(packed);
    *packed += size;
    return (bytes_t){*packed - size, size};
}

bool record_pack(blob_t *out, record_context_t *context, const record_t *record)
{
    char differences[RECORD_NUMBERS * VARINT_MAX], *end = differences;
    uint64_t mask = record->link.size ? HAS_LINK : 0;
    for (size_t bit = 0; bit < RECORD_NUMBERS; bit++) {
        size_t i = packing_order[bit];
        uint64_t difference = (uint64_t)record->numbers[i] - (uint64_t)context->numbers[i];
        if (difference) {
            mask |= 1U << bit;
            end = put_varint(end, difference << 1 ^ -(difference >> 63)); /* the sign goes last */
        }
        context->numbers[i] = record->numbers[i];
    }

    bytes_t name = record->name;
    if (name.size > RECORD_NAME_MAX || record->link.size > RECORD_LINK_MAX)
        return false;
    size_t shared = 0;
    while (shared < MIN(name.size, context->name_size) &&
           name.data[shared] == context->name[shared])
        shared++;
    memmove(context->name, name.data, name.size);
    context->name_size = name.size;

    return varint_pack(out, mask) && varint_pack(out, shared) &&
           pack_bytes(out, bytes_after(name, shared)) &&
           (!record->link.size || pack_bytes(out, record->link)) &&
           append_up_to(out, differences, end);
}

record_t record_unpack(const char **packed, record_context_t *context)
{
    uint64_t mask = varint_unpack(packed);
    size_t shared = (size_t)varint_unpack(packed);
    bytes_t rest = unpack_bytes(packed);
    memcpy(context->name + shared, rest.data, rest.size);
    context->name_size = shared + rest.size;

    record_t record = {.name = {context->name, context->name_size}};
    if (mask & HAS_LINK)
        record.link = unpack_bytes(packed);
    for (size_t bit = 0; bit < RECORD_NUMBERS; bit++) {
        int64_t *number = &context->numbers[packing_order[bit]];
        uint64_t folded = mask & 1U << bit ? varint_unpack(packed) : 0;
        *number = (int64_t)((uint64_t)*number + (folded >> 1 ^ -(folded & 1)));
    }
    memcpy(record.numbers, context->numbers, sizeof record.numbers);
    return record;
}

/* These have an escape of two characters. Other control characters have one of six. */
static const char special[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";

static bool needs_escape(unsigned char c)
{
    return c < ' ' || c == '"' || c == '\\';
}

void record_print_string(blob_t *out, bytes_t string)
{
    blob_add(out, bytes_of("\""));
    size_t done = 0;
    for (size_t i = 0; i < string.size; i++) {
        unsigned char c = (unsigned char)string.data[i];
        if (!needs_escape(c))
            continue;
        char escape[8];
        const char *known = c ? strchr(special, c) : NULL;
        if (known)
            snprintf(escape, sizeof escape, "\\%c", letters[known - special]);
        else
            snprintf(escape, sizeof escape, "\\u%04X", c);
        blob_add(out, (bytes_t){string.data + done, i - done});
        blob_add(out, bytes_of(escape));
        done = i + 1;
    }
    blob_add(out, bytes_after(string, done));
    blob_add(out, bytes_of("\""));
}

static size_t string_size(bytes_t string)
{
    size_t size = string.size + 2;
    for (size_t i = 0; i < string.size; i++)
        if (needs_escape((unsigned char)string.data[i]))
            size += string.data[i] && strchr(special, string.data[i]) ? 1 : 5;
    return size;
}

static uint64_t magnitude(int64_t number)
{
    return number < 0 ? -(uint64_t)number : (uint64_t)number;
}

/* printf would take most of the time of a listing. */
static char *put_member(char *end, const record_t *record, size_t place)
{
    char digits[20], *first = digits + sizeof digits;
    uint64_t rest = magnitude(record->numbers[place]);
    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    end = mempcpy(stpcpy(end, ",\""), record_keys[place].data, record_keys[place].size);
    end = stpcpy(end, record->numbers[place] < 0 ? "\":-" : "\":");
    return mempcpy(end, first, (size_t)(digits + sizeof digits - first));
}

static size_t member_size(const record_t *record, size_t place)
{
    size_t size = strlen(",\"\":0") + record_keys[place].size + (record->numbers[place] < 0);
    for (uint64_t rest = magnitude(record->numbers[place]); rest >= 10; rest /= 10)
        size++;
    return size;
}

void record_print_number(blob_t *out, const record_t *record, size_t place)
{
    char text[MEMBER_MAX];
    blob_add(out, (bytes_t){text, (size_t)(put_member(text, record, place) - text)});
}

void record_print(blob_t *out, const record_t *record)
{
    char numbers[RECORD_NUMBERS * MEMBER_MAX], *end = numbers;
    for (size_t place = 0; place < RECORD_NUMBERS; place++)
        end = put_member(end, record, place);
    *end++ = '}';
    blob_add(out, bytes_of("{\"name\":"));
    record_print_string(out, record->name);
    blob_add(out, bytes_of(",\"link\":"));
    record_print_string(out, record->link);
    blob_add(out, (bytes_t){numbers, (size_t)(end - numbers)});
}

size_t record_printed_size(const record_t *record)
{
    size_t size =
        strlen("{\"name\":,\"link\":}") + string_size(record->name) + string_size(record->link);
    for (size_t place = 0; place < RECORD_NUMBERS; place++)
        size += member_size(record, place);
    return size;
}
