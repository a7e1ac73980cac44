/* Removes secrets from a command line or a variable before it is written anywhere. */
#pragma once

/* Returns the command as one shell-quoted line, to be freed, or NULL without memory. */
char *redact_command(int argc, char *const *argv);

/* Returns a copy of `text`, to be freed, with no secret in it; or NULL without memory. */
char *redact_text(const char *text);
