#include "worker/methods/params.h"

#include "base/value.h"

static bool is_text(const json_t *value)
{
    return value->type == JSON_STRING && !bytes_hold(value->value, '\0');
}

static bool is_list_of_texts(const json_t *value)
{
    JSON_FOREACH(item, value)
        if (!is_text(item))
            return false;
    return value->type == JSON_ARRAY;
}

static bool read_value(const param_t *param, const json_t *member, problem_t *problem)
{
    if (param->kind == PARAM_TEXTS) {
        *(const json_t **)param->value = member;
        return is_list_of_texts(member) ||
               FAIL(problem, "the parameter %s must be a list of strings without NUL", param->name);
    }
    if (param->kind == PARAM_TEXT) {
        *(bytes_t *)param->value = member->value;
        return is_text(member) ||
               FAIL(problem, "the parameter %s must be a string without NUL", param->name);
    }
    if (param->kind == PARAM_FLAG) {
        *(bool *)param->value = bytes_are(member->value, "true");
        return member->type == JSON_BOOLEAN ||
               FAIL(problem, "the parameter %s must be true or false", param->name);
    }
    if (param->kind == PARAM_COUNT)
        return (member->type == JSON_NUMBER &&
                value_count(member->value.data, param->value, problem)) ||
               FAIL(problem, "the parameter %s must be a whole number, 0 or more", param->name);
    int64_t number;
    if (member->type != JSON_NUMBER || !value_count(member->value.data, &number, problem) ||
        number < 1 || number > INT32_MAX)
        return FAIL(problem, "the parameter %s must be a number from 1 to %d", param->name,
                    INT32_MAX);
    *(uint32_t *)param->value = (uint32_t)number;
    return true;
}

static bool read_object(const json_t *object, const param_t *params, problem_t *problem)
{
    if (!object || object->type != JSON_OBJECT)
        return FAIL(problem, "the parameters must be a JSON object");
    JSON_FOREACH(member, object) {
        const param_t *param = params;
        while (param->name && !bytes_are(member->key, param->name))
            param++;
        if (!param->name)
            return FAIL(problem, "the method has no parameter named \"%.100s\"", member->key.data);
        if (json_get(object, param->name) != member)
            return FAIL(problem, "the parameter %s is given twice", param->name);
        if (member->type != JSON_NULL && !read_value(param, member, problem))
            return false;
    }
    for (const param_t *param = params; param->name; param++) {
        const json_t *member = json_get(object, param->name);
        if (param->required && (!member || member->type == JSON_NULL))
            return FAIL(problem, "the parameter %s is missing", param->name);
    }
    return true;
}

json_t *params_read(bytes_t text, const param_t *params, problem_t *problem)
{
    json_t *json = json_parse(text.size ? text : bytes_of("{}"));
    if (!read_object(json, params, problem))
        json_destroy(&json);
    return json;
}

bool params_check(bytes_t text, const param_t *params, problem_t *problem)
{
    json_t *json = params_read(text, params, problem);
    bool valid = json != NULL;
    json_destroy(&json);
    return valid;
}

bool params_check_none(bytes_t text, problem_t *problem)
{
    return params_check(text, &(param_t){0}, problem);
}
