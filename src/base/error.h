/* A core function that can fail returns false or NULL, and says why here. */
#ifndef CG_ERROR_H
#define CG_ERROR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CG_PRINTF(n) __attribute__((format(printf, (n), (n) + 1)))

typedef struct {
  int code; /* the driver's, or 0 */
  char text[4096];
} cg_Error;

CG_PRINTF(2) void cg_set_error(cg_Error *err, const char *format, ...);
CG_PRINTF(2) void cg_append(cg_Error *err, const char *format, ...);

/* A macro, so that the compiler sees that it is false. */
#define cg_fail(...) (cg_set_error(__VA_ARGS__), false)

/* Zeroed host memory. */
void *cg_new(size_t count, size_t size, cg_Error *err);
char *cg_strdup(const char *text, cg_Error *err);

/* Gives a list of 'count' items, with room for one more. */
void *cg_grow(void *list, size_t count, size_t size, cg_Error *err);

/* A few words by value, to be used within one call as cg_bytes_text(n).text. */
typedef struct {
  char text[176];
} cg_Text;

CG_PRINTF(1) cg_Text cg_text(const char *format, ...);
cg_Text cg_bytes_text(uint64_t bytes);

#endif
