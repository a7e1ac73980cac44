/* What users type: a rules file, a command line, a setting, a time. The first byte chooses. */
#include "analyzer/base/times.h"
#include "common/base/demangle.h"
#include "common/engines/command.h"
#include "common/settings/redact.h"
#include "common/settings/settings.h"
#include "fuzz.h"

static void take_rules(const uint8_t *data, size_t size, const char *text)
{
    char error[RULES_ERROR_SIZE];
    struct rules *rules = need(rules_new());
    if (rules_add(rules, "fuzz", (const char *)data, size, error))
        rules_match(rules, (const char *[SUBJECT_COUNT]){text, "Vision", "/a/b.py", text});
    else if (strncmp(error, "fuzz:", 5) != 0)
        abort();
    rules_free(rules);
}

/* Whatever comes before it, the value of an unlisted flag stays out. What is kept stays kept. */
static void take_command(char *text)
{
    struct command_words words = command_split(text);
    char **argv = keep_zeroed((size_t)words.count + 2, sizeof *argv);
    memcpy(argv, keep(words.words), (size_t)words.count * sizeof *argv);
    argv[words.count] = "--api-key=QZ7kkJw9";
    char *line = keep(redact_command(words.count + 1, argv));
    if (strstr(line, "QZ7kkJw9") && !strstr(text, "QZ7kkJw9"))
        abort();
    words = command_split(line);
    if (strcmp(keep(redact_command(words.count, keep(words.words))), line) != 0)
        abort();
    free(redact_assignment(text));
    char *quoted = keep(text_shell_quote(text));
    const char *word = text_next_word(&quoted);
    if (*text && (!word || strcmp(word, text) != 0))
        abort();
    while (text_next_word(&text))
        continue;
}

static void take_value(const uint8_t *data, size_t size, const char *text)
{
    uint64_t number;
    struct launch_status status;
    launch_parse(text);
    launch_parse_status(keep_clean((const char *)data, size), &status);
    time_parse(text, START_US, &number);
    char *variable = (char *)format("%s=%s", settings[SETTING_MAX_FILE].variable, text);
    putenv(variable);
    setting_size(SETTING_MAX_FILE, &number);
    unsetenv(settings[SETTING_MAX_FILE].variable);
    require_harmless(keep_clean((const char *)data, size));
    free(demangle_function(text));
    text_matches(text, text + strlen(text) / 2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size--)
        return 0;
    int kind = *data++ % 3;
    char *text = as_text(data, size);
    if (kind == 0)
        take_rules(data, size, text);
    else if (kind == 1)
        take_command(text);
    else
        take_value(data, size, text);
    keep_no_more(NULL);
    return 0;
}
