// SPDX-License-Identifier: GPL-2.0
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;

/** A directory of users. Arguments: its port, that of the audit service, and how many users. */
public class Directory {
	static final Map<Integer, String> users = new HashMap<>();
	static ByteBuffer page;

	static String findUser(int id) {
		return users.get(id % users.size());
	}

	static void releaseBuffers() {
		page = null;
		// A direct buffer is freed only when it is collected.
		System.gc();
	}

	static synchronized void exportUsers() {
		page = ByteBuffer.allocateDirect(4096);
		for (int id = 0; id < 20; id++)
			page.put(findUser(id).getBytes());
		releaseBuffers();
	}

	static void handle(Socket client) {
		try (client) {
			var in = new BufferedReader(new InputStreamReader(client.getInputStream()));
			int id = 0;

			for (String line; (line = in.readLine()) != null;) {
				if (line.equals("export"))
					exportUsers();
				else
					findUser(id++);
				client.getOutputStream().write("done\n".getBytes());
			}
		} catch (IOException e) {
			throw new UncheckedIOException(e);
		}
	}

	static void shipAuditLog(Socket audit) {
		try {
			audit.getOutputStream().write('x');
			audit.getInputStream().read();
		} catch (IOException e) {
			throw new UncheckedIOException(e);
		}
	}

	public static void main(String[] args) throws IOException {
		ExecutorService handlers = Executors.newFixedThreadPool(6);
		Socket audit = new Socket("127.0.0.1", Integer.parseInt(args[1]));

		for (int id = Integer.parseInt(args[2]) - 1; id >= 0; id--)
			users.put(id, Integer.toString(id));
		Executors.newSingleThreadScheduledExecutor().scheduleWithFixedDelay(
			() -> shipAuditLog(audit), 0, 100, TimeUnit.MILLISECONDS);
		try (var listener = new ServerSocket(Integer.parseInt(args[0]))) {
			for (;;) {
				Socket client = listener.accept();

				handlers.execute(() -> handle(client));
			}
		}
	}
}
