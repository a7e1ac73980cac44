/* A name is known in one of three ways: it was learned; it has a checksum that the tracer recorded;
 * or it stands where a user's name does, as after /home/. */
#include "analyzer/privacy/private_names.h"

#include <ctype.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "analyzer/privacy/numbering.h"
#include "analyzer/privacy/public_names.h"
#include "common/base/text.h"

enum {
    MAX_NAME_BYTES = 256,
    MAX_NAMES_AN_INITIAL = 1024,
    DISTINCT_BYTES = 5, /* a name this long is found even within a word */
    MAX_WORD_BYTES = 32,
};

struct known_name {
    const char *text;
    struct private_name name;
};

struct private_names {
    LIST(struct known_name) by_initial[256];
    LIST(uint32_t) checksums[MAX_NAME_BYTES]; /* by length, in order */
    size_t longest_checksummed;
    struct numbering hosts;
};

/* "Ann_Lee" is "ann.lee". */
static unsigned char folded(char c)
{
    return (unsigned char)(c == '.' || c == '_' || c == ' ' ? '-' : tolower((unsigned char)c));
}

static bool starts_with(const char *text, const char *name, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (folded(text[i]) != folded(name[i]))
            return false;
    return true;
}

static bool is_letter(char c)
{
    return isalpha((unsigned char)c) || c & 0x80;
}

static bool is_word_part(char c)
{
    return is_letter(c) || isdigit((unsigned char)c) || c == '_';
}

static bool splits_a_number(const char *text, const char *at)
{
    return at > text && isdigit((unsigned char)at[-1]) && isdigit((unsigned char)*at);
}

/* A change of case is an edge too: "runBob" and "GPUBob". */
static bool splits_a_word(const char *text, const char *at)
{
    if (at == text || !is_letter(at[-1]) || !is_letter(*at))
        return splits_a_number(text, at);
    return !isupper((unsigned char)*at) ||
           (isupper((unsigned char)at[-1]) && !islower((unsigned char)at[1]));
}

/* A user called "fp" is not in "fp8", nor one called "gemma" in "gemma-3". */
static bool is_in_a_public_word(const char *text, const char *at, size_t length)
{
    const char *start = at, *end = at + length;
    if (public_family_length(at) >= length &&
        (isalnum((unsigned char)*end) || (*end && isdigit((unsigned char)end[1]))))
        return true;
    while (start > text && at - start < MAX_WORD_BYTES && is_word_part(start[-1]))
        start--;
    while (end - at < MAX_WORD_BYTES && is_word_part(*end))
        end++;
    return public_is_word(at, length) || public_is_word(start, (size_t)(end - start));
}

static bool is_name_here(const char *text, const char *at, size_t length)
{
    bool (*splits)(const char *, const char *) =
        length < DISTINCT_BYTES ? splits_a_word : splits_a_number;
    bool is_distinct = length >= 2 * DISTINCT_BYTES && strspn(at, "0123456789") < length;
    return length > 1 && (is_distinct || (!splits(text, at) && !splits(text, at + length))) &&
           !is_in_a_public_word(text, at, length);
}

/* A home that tells nothing, as /opt/vllm, may also be where the engine is installed. */
static bool is_home_here(const char *text, const char *at, size_t length)
{
    const char *name = (const char *)memrchr(at, '/', length) + 1;
    if (is_word_part(at[length]) || at[length] == '-' || name == at + length)
        return false;
    if (name == at + 1 && at > text && is_word_part(at[-1]))
        return false;
    return !public_is_word(name, (size_t)(at + length - name)) || !strncmp(at, "/root", length) ||
           text_matches("/home/*|/Users/*", at);
}

static void offer(struct private_name *best, const char *text, const char *at,
                  struct private_name name)
{
    if (name.length > best->length &&
        (name.kind == NAME_HOME ? is_home_here : is_name_here)(text, at, name.length))
        *best = name;
}

static struct private_name user_or_home(const char *at, size_t length)
{
    if (*at != '/')
        return (struct private_name){length, NAME_USER, USER_ALIAS};
    return (struct private_name){length - (at[length - 1] == '/'), NAME_HOME, HOME_ALIAS};
}

static int in_order(const void *left, const void *right)
{
    return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

static bool has_checksum(const struct private_names *names, size_t length, uint32_t sum)
{
    return names->checksums[length].count &&
           bsearch(&sum, names->checksums[length].items, names->checksums[length].count, sizeof sum,
                   in_order);
}

/* A checksum is of one spelling, and may be of the home folder alone, so several are tried. */
static struct private_name by_checksum(const struct private_names *names, const char *text,
                                       const char *at)
{
    static const struct spelling {
        const char *before;
        int capitals; /* how many letters from the first; -1 leaves them as they are */
    } spellings[] = {{"", -1},      {"", 0},       {"", 1}, {"", MAX_NAME_BYTES},
                     {"/home/", 0}, {"/Users/", 0}};
    struct private_name best = {0};
    bool is_path = *at == '/';
    for (size_t i = 0; i < (is_path ? 1 : COUNT(spellings)); i++) {
        const struct spelling *spelling = &spellings[i];
        size_t before = strlen(spelling->before);
        uint32_t sum = record_checksum(spelling->before, before);
        for (size_t length = 1; before + length <= names->longest_checksummed; length++) {
            int c = (unsigned char)at[length - 1];
            if (!c || (c == '/' && !is_path))
                break;
            if (spelling->capitals >= 0)
                c = (int)length <= spelling->capitals ? toupper(c) : tolower(c);
            sum = record_checksum_more(sum, &(uint8_t){(uint8_t)c}, 1);
            if (has_checksum(names, before + length, sum) ||
                (is_path && length < names->longest_checksummed &&
                 has_checksum(names, length + 1, record_checksum_more(sum, "/", 1))))
                offer(&best, text, at, user_or_home(at, length));
        }
    }
    return best;
}

/* Whatever stands there is a user's name, though it be "ubuntu". A shared disk holds more. */
static struct private_name by_place(const char *text, const char *at)
{
    static const char *const places[] = {"/home/",    "/homes/",    "/users/",       "/Users/",
                                         "\\Users\\", "pytest-of-", "torchinductor_"};
    static const char ends[] = "/\\ \t\n'\":;,|*<>()[]{}";
    if (at == text || !strchr("/\\-_~", at[-1]) || !is_word_part(*at))
        return (struct private_name){0};
    bool is_sure = at[-1] == '~' && is_letter(*at) && (at == text + 1 || !is_word_part(at[-2]));
    for (size_t i = 0; i < COUNT(places); i++)
        is_sure |= text_follows(text, at, places[i]);
    if (!is_sure && !text_follows(text, at, "/scratch/"))
        return (struct private_name){0};

    size_t length = strcspn(at, ends);
    if (at[length] == ' ' && isupper((unsigned char)at[length + 1])) { /* /Users/Ann Lee/ */
        size_t whole = length + 1 + strcspn(at + length + 1, ends);
        length = at[whole] == '/' ? whole : length;
    }
    bool is_file = text_follows(at, at + length, ".py") || text_follows(at, at + length, ".gguf");
    if (is_file || (!is_sure && public_is_folder(at, length)))
        return (struct private_name){0};
    return user_or_home(at, length);
}

struct private_name private_name_at(const struct private_names *names, const char *text,
                                    const char *at)
{
    struct private_name best = by_place(text, at), summed = by_checksum(names, text, at);
    FOR_EACH (known, names->by_initial[folded(*at)])
        if (starts_with(at, known->text, known->name.length))
            offer(&best, text, at, known->name);
    return summed.length > best.length ? summed : best;
}

/* A later alias replaces an earlier one: the host that runs this command may be a launch's. */
static void add(struct private_names *names, const char *text, struct private_name name)
{
    __auto_type list = &names->by_initial[folded(*text)];
    FOR_EACH (known, *list) {
        if (known->name.length == name.length && starts_with(text, known->text, name.length)) {
            if (!strcmp(known->name.alias, ADDRESS_ALIAS))
                known->name = name;
            return;
        }
    }
    if (name.length > 1 && name.length < MAX_NAME_BYTES && list->count < MAX_NAMES_AN_INITIAL)
        *LIST_ADD(*list) = (struct known_name){format("%.*s", (int)name.length, text), name};
}

/* A host also goes by its first labels, and its domain tells whose it is. */
static void add_host(struct private_names *names, const char *host, const char *alias)
{
    add(names, host, (struct private_name){strlen(host), NAME_HOST, alias});
    if (!host[strspn(host, "0123456789.")])
        return;
    const char *domain = strchr(host, '.');
    for (const char *dot = domain; dot; dot = strchr(dot + 1, '.'))
        add(names, host, (struct private_name){(size_t)(dot - host), NAME_HOST, alias});
    if (domain && strchr(domain + 1, '.'))
        add(names, domain + 1, (struct private_name){strlen(domain + 1), NAME_HOST, ADDRESS_ALIAS});
}

/* CORP\ann.lee and ann.lee@corp.example are also ann.lee, ann and lee. */
static void add_user(struct private_names *names, const char *user)
{
    add(names, user, user_or_home(user, strlen(user)));
    const char *slash = strrchr(user, '\\'), *own = slash ? slash + 1 : user;
    const char *end = strchrnul(own, '@');
    add(names, own, user_or_home(own, (size_t)(end - own)));
    for (const char *part = own; part < end; part++) {
        size_t length = strcspn(part, ". @");
        if (length > 2)
            add(names, part, user_or_home(part, length));
        part += length;
    }
    if (*end)
        add_host(names, end + 1, ADDRESS_ALIAS);
}

static void add_user_or_home(struct private_names *names, const char *text, size_t length)
{
    length = length < 2 ? 0 : user_or_home(text, length).length;
    const char *name = format("%.*s", (int)length, text);
    if (*name == '/')
        add(names, name, user_or_home(name, length));
    add_user(names, text_base_name(name));
}

static void learn_from_text(struct private_names *names, const char *text, const char *end)
{
    for (const char *at = text; at < end; at++) {
        size_t length = larger(by_place(text, at).length, by_checksum(names, text, at).length);
        if (length && length < MAX_NAME_BYTES)
            add_user_or_home(names, at, length);
    }
}

/* "LENGTH CHECKSUM", the second in hexadecimal. */
static void add_checksum(struct private_names *names, const char *value)
{
    char *rest;
    size_t length = strtoul(value, &rest, 10);
    if (length >= MAX_NAME_BYTES)
        return;
    *LIST_ADD(names->checksums[length]) = (uint32_t)strtoul(rest, NULL, 16);
    names->longest_checksummed = larger(names->longest_checksummed, length);
}

const char *private_names_host(struct private_names *names, const char *host)
{
    return *host ? format("host-%zu", numbering_of(&names->hosts, host)) : host;
}

size_t private_names_host_count(const struct private_names *names)
{
    return names->hosts.count;
}

void private_names_learn(struct private_names *names, const struct replay *replay,
                         const char *launch_id)
{
    FOR_EACH (process, replay->processes) {
        add_host(names, process->host, private_names_host(names, process->host));
        FOR_EACH (fact, process->facts)
            if (text_matches("private=*", *fact))
                add_checksum(names, *fact + strlen("private="));
    }
    for (size_t length = 0; length < MAX_NAME_BYTES; length++)
        LIST_SORT(names->checksums[length], in_order);
    learn_from_text(names, launch_id, strchr(launch_id, '\0'));
    FOR_EACH (process, replay->processes) {
        const struct catalog *catalog = &process->ledger->catalog;
        for (size_t id = 1; id < catalog->string_count; id++) {
            const char *text = catalog_string(catalog, id), *inner = public_part_of(text);
            if (strchr(text, '/'))
                learn_from_text(names, text, inner ? inner : strchr(text, '\0'));
        }
        FOR_EACH (fact, process->facts)
            learn_from_text(names, *fact, strchr(*fact, '\0'));
    }
}

struct private_names *private_names_new(void)
{
    struct private_names *names = keep_zeroed(1, sizeof *names);
    const struct passwd *user = getpwuid(getuid());
    const char *own[] = {HOME_ALIAS,
                         getenv("HOME"),
                         getenv("USER"),
                         getenv("LOGNAME"),
                         getenv("SUDO_USER"),
                         user ? user->pw_dir : NULL,
                         user ? user->pw_name : NULL};
    for (size_t i = 0; i < COUNT(own); i++)
        if (own[i])
            add_user_or_home(names, own[i], strlen(own[i]));
    struct utsname system;
    if (!uname(&system))
        add_host(names, system.nodename, ADDRESS_ALIAS);
    return names;
}
