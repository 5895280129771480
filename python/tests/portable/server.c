// A model server that knows nothing of op libraries. It serves the SavedModel
// in argv[1]: each line of its input is a request, "FEED FETCH NUMBER".
//
// To a preloaded library it looks like a program with TensorFlow linked in:
// dlopen() finds no TensorFlow, and dlsym() finds no name that starts with
// $UNLINKED.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tensorflow/c/c_api.h"

static void* Next(const char* name) {
  const char* versions[] = {"GLIBC_2.2.5", "GLIBC_2.17"};
  void* found = dlvsym(RTLD_NEXT, name, versions[0]);
  return found ? found : dlvsym(RTLD_NEXT, name, versions[1]);
}

void* dlopen(const char* file, int mode) {
  void* (*next)(const char*, int) = Next("dlopen");
  return file && strstr(file, "libtensorflow") ? NULL : next(file, mode);
}

void* dlsym(void* handle, const char* name) {
  void* (*next)(void*, const char*) = Next("dlsym");
  const char* hidden = getenv("UNLINKED");
  if (hidden && !strncmp(name, hidden, strlen(hidden))) return NULL;
  return next(handle, name);
}

static int Failed(TF_Status* status) {
  if (TF_GetCode(status) == TF_OK) return 0;
  const char* message = TF_Message(status);
  return printf("%.*s\n", (int)strcspn(message, "\n"), message);
}

int main(int argc, char** argv) {
  if (argc < 2) return 0;
  TF_Status* status = TF_NewStatus();
  TF_Graph* graph = TF_NewGraph();
  const char* tag = "serve";
  TF_Session* session = TF_LoadSessionFromSavedModel(
      TF_NewSessionOptions(), NULL, argv[1], &tag, 1, graph, NULL, status);
  if (Failed(status)) return 0;
  char feed[100], fetch[100];
  const int64_t size = 1;
  TF_Tensor *x = TF_AllocateTensor(TF_FLOAT, &size, 1, sizeof(float)), *y;
  while (scanf("%99s %99s %f", feed, fetch, (float*)TF_TensorData(x)) == 3) {
    const TF_Output input = {TF_GraphOperationByName(graph, feed), 0};
    const TF_Output output = {TF_GraphOperationByName(graph, fetch), 0};
    TF_SessionRun(session, NULL, &input, &x, 1, &output, &y, 1, NULL, 0, NULL,
                  status);
    if (!Failed(status)) printf("%g\n", *(float*)TF_TensorData(y));
  }
}
