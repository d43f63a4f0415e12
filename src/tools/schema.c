#include "tools/schema.h"

#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define STRINGS_MAX 64
/* Bounds above this only catch absurd values, and are left out of the published schema. */
#define SHOWN_MAXIMUM 100000

static const struct {
    const char *name, *phrase;
} types[] = {
    [PARAMETER_STRING] = {"string", "a string"},
    [PARAMETER_INTEGER] = {"integer", "an integer"},
    [PARAMETER_NUMBER] = {"number", "a number"},
    [PARAMETER_BOOLEAN] = {"boolean", "true or false"},
    [PARAMETER_STRINGS] = {"array", "an array of at most 64 strings"},
    [PARAMETER_OBJECTS] = {"array", "an array of at most 64 objects"},
};

static bool is_numeric(const struct parameter *parameter)
{
    return parameter->type == PARAMETER_INTEGER || parameter->type == PARAMETER_NUMBER;
}

static json_t *bound_json(double bound)
{
    return bound == (double)(json_int_t)bound ? json_integer((json_int_t)bound) : json_real(bound);
}

static json_t *object_json(const struct parameter *parameters);

static json_t *property_json(const struct parameter *parameter)
{
    json_t *property =
        json_pack("{ss ss*}", "type", types[parameter->type].name, "description", parameter->description);
    if (parameter->type == PARAMETER_STRINGS)
        json_object_set_new(property, "items", json_pack("{ss}", "type", "string"));
    if (parameter->fields)
        json_object_set_new(property, "items", object_json(parameter->fields));
    if (is_numeric(parameter))
        json_object_set_new(property, "minimum", bound_json(parameter->minimum));
    if (is_numeric(parameter) && parameter->maximum <= SHOWN_MAXIMUM)
        json_object_set_new(property, "maximum", bound_json(parameter->maximum));
    if (parameter->choices) {
        json_t *choices = json_array();
        for (const char *const *choice = parameter->choices; *choice; choice++)
            json_array_append_new(choices, json_string(*choice));
        json_object_set_new(property, "enum", choices);
    }
    return property;
}

static json_t *object_json(const struct parameter *parameters)
{
    json_t *properties = json_object(), *required = json_array();
    for (const struct parameter *parameter = parameters; parameter->name; parameter++) {
        json_object_set_new(properties, parameter->name, property_json(parameter));
        if (parameter->required)
            json_array_append_new(required, json_string(parameter->name));
    }
    return json_pack("{ss so so sb}", "type", "object", "properties", properties, "required", required,
                     "additionalProperties", false);
}

json_t *schema_json(const struct tool *tool)
{
    return object_json(tool->parameters);
}

static const json_t *given(const json_t *arguments, const struct parameter *parameter)
{
    const json_t *value = json_object_get(arguments, parameter->name);
    return json_is_null(value) ? NULL : value;
}

static bool is_plain_string(const json_t *value)
{
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

static bool is_quoted_integer(const json_t *value)
{
    size_t length = json_string_length(value);
    return length && length < 16 && strspn(json_string_value(value), "0123456789") == length;
}

static bool has_type(const struct parameter *parameter, const json_t *value)
{
    double number = json_number_value(value);
    switch (parameter->type) {
    case PARAMETER_STRING:
        return json_is_string(value);
    case PARAMETER_INTEGER:
        /* As in JSON Schema, 2.0 is an integer. */
        if (json_is_real(value))
            return number < -1e18 || number > 1e18 || number == (double)(int64_t)number;
        return json_is_integer(value) || (parameter->quotable && is_quoted_integer(value));
    case PARAMETER_NUMBER:
        return json_is_number(value);
    case PARAMETER_BOOLEAN:
        return json_is_boolean(value);
    case PARAMETER_STRINGS:
    case PARAMETER_OBJECTS:
        for (size_t i = 0; i < json_array_size(value); i++)
            if (parameter->fields ? !json_is_object(json_array_get(value, i))
                                  : !is_plain_string(json_array_get(value, i)))
                return false;
        return json_is_array(value) &&
               (double)json_array_size(value) <= (parameter->maximum > 0 ? parameter->maximum : STRINGS_MAX);
    }
    return false;
}

static int check_choice(const char *step, const struct parameter *parameter, const char *text,
                        struct error *error)
{
    AUTO_STRV struct strv choices = {0};
    for (const char *const *choice = parameter->choices; *choice; choice++)
        strv_add(&choices, *choice);
    if (strv_has(&choices, text))
        return 0;
    AUTO_FREE char *listed = strv_join(&choices, ", ");
    return error_set(error, EINVAL, step, "\"%s\" must be one of %s", parameter->name, listed);
}

static int check_value(const char *step, const struct parameter *parameter, const json_t *value,
                       struct error *error)
{
    const char *name = parameter->name;
    if (!value)
        return parameter->required ? error_set(error, EINVAL, step, "\"%s\" is required", name) : 0;
    if (!has_type(parameter, value) && parameter->type == PARAMETER_STRINGS && parameter->maximum > 0)
        return error_set(error, EINVAL, step, "\"%s\" must be an array of at most %.0f strings", name,
                         parameter->maximum);
    if (!has_type(parameter, value))
        return error_set(error, EINVAL, step, "\"%s\" must be %s", name, types[parameter->type].phrase);
    if (is_numeric(parameter)) {
        double number =
            json_is_string(value) ? strtod(json_string_value(value), NULL) : json_number_value(value);
        bool low = number < parameter->minimum;
        if (low || number > parameter->maximum)
            return error_set(error, EINVAL, step, "\"%s\" must be at %s %.16g. %s", name,
                             low ? "least" : "most", low ? parameter->minimum : parameter->maximum,
                             parameter->description ?: "");
    }
    for (size_t i = 0; parameter->fields && i < json_array_size(value); i++) {
        AUTO_FREE char *item = xformat("%s: item %zu of %s", step, i + 1, name);
        if (schema_validate(&(struct tool){item, .parameters = parameter->fields}, json_array_get(value, i),
                            error) < 0)
            return -EINVAL;
    }
    if (parameter->type != PARAMETER_STRING)
        return 0;
    double length = (double)json_string_length(value);
    if (!is_plain_string(value))
        return error_set(error, EINVAL, step, "\"%s\" must not hold a NUL character", name);
    if (parameter->choices)
        return check_choice(step, parameter, json_string_value(value), error);
    if (length < parameter->minimum)
        return error_set(error, EINVAL, step, "\"%s\" must not be %s", name,
                         length > 0 ? "so short" : "empty");
    if (length > parameter->maximum)
        return error_set(error, EINVAL, step, "\"%s\" has %.0f bytes, and may have at most %.0f", name,
                         length, parameter->maximum);
    return 0;
}

static int check_known(const struct tool *tool, const char *field, size_t length, struct error *error)
{
    for (const struct parameter *parameter = tool->parameters; parameter->name; parameter++)
        if (text_equal(parameter->name, field) && strlen(field) == length)
            return 0;
    AUTO_BUF struct buf cause = {0};
    buf_add_text(&cause, "unknown field \"");
    text_add_visible(&cause, field, length < 64 ? length : 64);
    buf_add_text(&cause, "\"; the fields are");
    for (const struct parameter *parameter = tool->parameters; parameter->name; parameter++)
        buf_format(&cause, "%s %s", parameter == tool->parameters ? "" : ",", parameter->name);
    return error_set(error, EINVAL, tool->name, "%s", cause.data);
}

int schema_validate(const struct tool *tool, const json_t *arguments, struct error *error)
{
    if (arguments && !json_is_object(arguments))
        return error_set(error, EINVAL, tool->name, "the arguments must be a JSON object");
    json_t *object = (json_t *)arguments;
    for (void *field = json_object_iter(object); field; field = json_object_iter_next(object, field))
        if (check_known(tool, json_object_iter_key(field), json_object_iter_key_len(field), error) < 0)
            return -EINVAL;
    for (const struct parameter *parameter = tool->parameters; parameter->name; parameter++)
        if (check_value(tool->name, parameter, given(arguments, parameter), error) < 0)
            return -EINVAL;
    return 0;
}

json_t *schema_metadata(const struct tool *tool, const json_t *arguments)
{
    json_t *metadata = json_object();
    for (const struct parameter *parameter = tool->parameters; parameter->name; parameter++) {
        const json_t *value = given(arguments, parameter);
        if (json_is_array(value) && (parameter->fields || parameter->content)) {
            json_object_set_new(metadata, parameter->name, json_integer((json_int_t)json_array_size(value)));
        } else if (value && parameter->content) {
            AUTO_FREE char *name = xformat("%s_bytes", parameter->name);
            json_object_set_new(metadata, name, json_integer((json_int_t)json_string_length(value)));
        } else if (value) {
            json_object_set_new(metadata, parameter->name, json_deep_copy(value));
        }
    }
    return metadata;
}
