/* A host, which is an application that embeds Lua and cudagrid. It owns a
 * buffer of particles and a stream, and lends them to a script each frame. It
 * reloads the script when the file changes, and survives the script's errors.
 *
 *   particles SCRIPT [FRAMES [PARTICLES]]
 *
 * `make host` builds and runs it. To build it with an installed cudagrid:
 *
 *   cc particles.c buffer.c $(pkg-config --cflags --libs cudagrid-5.4 lua5.4)
 */
#include <cudagrid.h>
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "buffer.h"

enum { FIELDS = 4 }; /* A particle is x, y and the velocity along each. */
enum { MOST_SCRIPT = 1 << 16, FRAMES_PER_REPORT = 60 };

typedef struct {
  const char *path;
  char text[MOST_SCRIPT]; /* The source as it was last read. */
  size_t length;
  int update; /* Refers to the function that the script last returned. */
} Script;

static void log_line(void *user, const char *line) {
  (void)user;
  printf("cudagrid says: %s\n", line);
}

/* Access to files is denied, so the kernel compiler gets the source here. */
static const char *find_source(void *user, const char *chunk, size_t *length) {
  const Script *script = user;
  *length = script->length;
  return strcmp(chunk, "=script") == 0 ? script->text : NULL;
}

static void report(lua_State *L, int frame) {
  const char *message = lua_tostring(L, -1);
  printf("frame %d: %s\n", frame,
         message ? message : "an error with no message");
  lua_pop(L, 1);
}

/* A version that does not load leaves the one before it running. */
static void reload(lua_State *L, Script *script, int frame) {
  static char text[MOST_SCRIPT];
  FILE *file = fopen(script->path, "rb");
  size_t length = file ? fread(text, 1, sizeof text, file) : 0;
  if (file) fclose(file);
  if (length == 0 ||
      (length == script->length && memcmp(text, script->text, length) == 0))
    return;
  memcpy(script->text, text, script->length = length);
  if (luaL_loadbuffer(L, text, length, "=script") || lua_pcall(L, 0, 1, 0)) {
    report(L, frame);
    return;
  }
  luaL_unref(L, LUA_REGISTRYINDEX, script->update);
  script->update = luaL_ref(L, LUA_REGISTRYINDEX);
  printf("frame %d: loaded %s\n", frame, script->path);
}

/* Runs one frame. Any view of the buffer that the script keeps is revoked. */
static void update(lua_State *L, const Script *script, const Buffer *buffer,
                   int64_t count, int frame) {
  int64_t shape[] = {count, FIELDS};
  cudagrid_Array particles = {.data = buffer->data, .rank = 2, .shape = shape};
  uint64_t loan;
  lua_rawgeti(L, LUA_REGISTRYINDEX, script->update);
  int failed = cudagrid_lend(L, &particles, &loan);
  if (!failed) {
    lua_pushinteger(L, frame);
    failed = lua_pcall(L, 2, 0, 0);
  }
  if (failed) report(L, frame);
  lua_settop(L, 0);
  cudagrid_revoke(L, loan);
  /* The failure of a kernel is only reported by a wait. A host that must not
   * wait now can call this a frame later. */
  if (cudagrid_sync(L)) report(L, frame);
}

static double mean_height(const Buffer *buffer, float *copy, int64_t count) {
  double sum = 0;
  buffer_read(buffer, copy);
  for (int64_t i = 0; i < count; i++) sum += copy[FIELDS * i + 1];
  return sum / (double)count;
}

/* The particles start in a row at height 1, drifting to the right. */
static void place(const Buffer *buffer, float *copy, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    memcpy(copy + FIELDS * i, (float[]){(float)i / (float)count, 1, 0.5F, 0},
           sizeof(float[FIELDS]));
  buffer_write(buffer, copy);
}

static lua_State *open_lua(Script *script, const Buffer *buffer) {
  cudagrid_Options options = {.size = sizeof options,
                              .device = buffer->context ? "gpu" : "cpu",
                              .context = buffer->context,
                              .stream = buffer->stream,
                              .quota = 256 << 20,
                              .deny = CUDAGRID_DENY_FILES |
                                      CUDAGRID_DENY_FOREIGN_CODE |
                                      CUDAGRID_DENY_UNCHECKED,
                              .user = script,
                              .log = log_line,
                              .source = find_source};
  lua_State *L = luaL_newstate();
  if (!L) exit(EXIT_FAILURE);
  luaL_openlibs(L);
  if (cudagrid_open(L, &options)) {
    fprintf(stderr, "%s\n", lua_tostring(L, -1));
    exit(EXIT_FAILURE);
  }
  lua_pop(L, 1);
  printf("running on the %s\n", options.device);
  return L;
}

int main(int argc, char **argv) {
  static Script script = {.update = LUA_NOREF};
  long frames = argc > 2 ? strtol(argv[2], NULL, 10) : 2 * FRAMES_PER_REPORT;
  long count = argc > 3 ? strtol(argv[3], NULL, 10) : 1000;
  float *copy = argc > 1 && count > 0
                    ? calloc((size_t)count, sizeof(float[FIELDS]))
                    : NULL;
  if (!copy) {
    fputs("usage: particles SCRIPT [FRAMES [PARTICLES]]\n", stderr);
    return EXIT_FAILURE;
  }
  script.path = argv[1];
  Buffer buffer = buffer_open((size_t)count * sizeof(float[FIELDS]));
  place(&buffer, copy, count);
  lua_State *L = open_lua(&script, &buffer);
  for (int frame = 1; frame <= frames; frame++) {
    reload(L, &script, frame);
    if (script.update != LUA_NOREF) update(L, &script, &buffer, count, frame);
    if (frame % FRAMES_PER_REPORT == 0 || frame == frames)
      printf("frame %d: the mean height is %.4f\n", frame,
             mean_height(&buffer, copy, count));
  }
  lua_close(L); /* This needs the buffer's stream and context to exist. */
  buffer_close(&buffer);
  free(copy);
  if (script.update == LUA_NOREF)
    fprintf(stderr, "cannot load %s\n", script.path);
  return script.update == LUA_NOREF ? EXIT_FAILURE : EXIT_SUCCESS;
}
