/* Removes secrets: the values of secret flags and names, credentials in URLs, and known tokens.
 *
 * One argument can be a whole script or a JSON object, so the search goes on inside each. Where it
 * is unclear how far a secret reaches, more is removed. */
#include "common/settings/redact.h"

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/base/text.h"

#define REMOVED "REDACTED"
#define SPACES " \t\r\n"

static const char name_letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                   "0123456789_-.";

/* Names are compared in lower case, with '-' for '_' and '.'. A name that only contains "token" is
 * no secret: --max-num-batched-tokens. argparse accepts abbreviations such as --api-k. */
static const char secret_names[] =
    "*api-k|*api-ke|*api-key*|*apikey*|*token|*-hf-tok|*-hf-toke|-hft|*secret*|*password*|*passwd*|"
    "*passphrase*|*credential*|*access-key*|*private-key*|*-key|*auth|*authorization|*signature|"
    "sig|*cookie*|key|keys|*-keys|*auth-tokens|*access-tokens|*api-tokens|*admin-tokens|*bearer*|"
    "pass|*-pass|*pwd";
static const char harmless_names[] =
    "*-per-token|*eos-token|*bos-token|*pad-token|*unk-token|*stop-token|*image-token|*video-token";
static const char *const schemes[] = {"Bearer ",  "Basic ", "Token ",  "ApiKey ",
                                      "Api-Key ", "Key ",   "Digest ", "OAuth "};
static const char token_starts[] = "hf_*|sk-*|ghp_*|github_pat_*|nvapi-*|AKIA*";

static bool is_secret_name(const char *name, size_t length)
{
    char plain[128];
    if (length >= sizeof plain) {
        name += length - (sizeof plain - 1);
        length = sizeof plain - 1;
    }
    for (size_t i = 0; i < length; i++) {
        char c = name[i];
        plain[i] = (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c == '_' || c == '.' ? '-' : c);
    }
    plain[length] = '\0';
    return text_matches(secret_names, plain) && !text_matches(harmless_names, plain);
}

/* Hugging Face's tokens start like its names for settings, but only they have capitals. */
static bool is_known_token(const char *word, size_t length)
{
    if (length < 20 || !text_matches(token_starts, word))
        return false;
    return *word != 'h' || strcspn(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") < length;
}

/* Returns the end of the shell word, quoted string or list at `text`. */
static const char *skip_value(const char *text)
{
    char closer = '\0';
    for (; *text && (closer || !strchr(SPACES, *text)); text++) {
        if (*text == '\\' && text[1])
            text++;
        else if (closer)
            closer = (char)(*text == closer ? '\0' : closer);
        else if (strchr("'\"[", *text))
            closer = (char)(*text == '[' ? ']' : *text);
    }
    return text;
}

/* A flag takes every word up to the next flag or the end of its command. */
static const char *skip_flag_values(const char *text)
{
    for (text = skip_value(text);;) {
        const char *next = text + strspn(text, SPACES);
        if (!*next || strchr("-;&|<>", *next))
            return text;
        text = skip_value(next);
    }
}

/* `text` follows a secret name. Copies the separator, and returns what follows the secret. */
static const char *remove_value(FILE *out, const char *text, bool is_flag)
{
    size_t gap = strspn(text, SPACES "\\'\"");
    if (text[gap] == '=' || text[gap] == ':' || (is_flag && text[gap] == ','))
        gap += 1 + strspn(text + gap + 1, SPACES);
    else if (is_flag && *text && strchr(SPACES, *text))
        gap = strspn(text, SPACES);
    else
        return text;

    fwrite(text, 1, gap, out);
    fputs(REMOVED, out);
    text += gap;
    for (size_t i = 0; i < COUNT(schemes); i++)
        if (!strncasecmp(text, schemes[i], strlen(schemes[i])))
            text += strlen(schemes[i]);
    return is_flag ? skip_flag_values(text) : skip_value(text);
}

/* `text` follows "://". A password may itself hold an '@' or a '/'. */
static const char *remove_url_user(FILE *out, const char *text)
{
    size_t host = strcspn(text, "/" SPACES);
    size_t colon = strcspn(text, ":");
    bool has_password = colon < host && colon + 1 + strspn(text + colon + 1, "0123456789") != host;
    const char *at = memrchr(text, '@', has_password ? strcspn(text, SPACES) : host);
    if (at)
        fputs(REMOVED, out);
    return at ? at : text;
}

char *redact_text(const char *text)
{
    char *result = NULL;
    size_t size;
    FILE *out = open_memstream(&result, &size);
    if (!out)
        return NULL;
    while (*text) {
        size_t length = strspn(text, name_letters);
        if (!strncmp(text, "://", 3)) {
            fputs("://", out);
            text = remove_url_user(out, text + 3);
        } else if (!length) {
            fputc(*text++, out);
        } else if (is_known_token(text, length)) {
            fputs(REMOVED, out);
            text += length;
        } else {
            fwrite(text, 1, length, out);
            text = is_secret_name(text, length) ? remove_value(out, text + length, *text == '-')
                                                : text + length;
        }
    }
    fclose(out);
    return result;
}

static bool write_argument(FILE *out, const char *argument)
{
    char *safe = redact_text(argument);
    char *quoted = safe ? text_shell_quote(safe) : NULL;
    bool is_written = quoted && fputs(quoted, out) >= 0;
    free(quoted);
    free(safe);
    return is_written;
}

char *redact_command(int argc, char *const *argv)
{
    char *result = NULL;
    size_t size;
    FILE *out = open_memstream(&result, &size);
    if (!out)
        return NULL;

    enum {
        NOTHING,
        FIRST_VALUE,
        MORE_VALUES
    } expected = NOTHING;
    for (int i = 0; i < argc; i++) {
        const char *argument = argv[i];
        size_t length = strspn(argument, name_letters);
        bool is_flag = *argument == '-';
        bool is_value = expected == FIRST_VALUE ? strncmp(argument, "--", 2) != 0
                                                : expected == MORE_VALUES && !is_flag;
        bool is_secret = length && argument[length] == '=' && is_secret_name(argument, length);
        fputs(i ? " " : "", out);
        if (is_value)
            fputs(REMOVED, out);
        else if (is_secret)
            fprintf(out, "%.*s=" REMOVED, (int)length, argument);
        else if (!write_argument(out, argument))
            break;

        if (is_value || (is_secret && is_flag))
            expected = MORE_VALUES;
        else if (is_flag && !argument[length] && is_secret_name(argument, length))
            expected = FIRST_VALUE;
        else
            expected = NOTHING;
    }
    fclose(out);
    return result;
}
